"""Win back what rounding to 8 steps and 4-bit weights costs, measured on the integer emulator."""

import torch

import srm_hardware as hw
from srm_cli.demo import digits, train_relu_network
from srm_converters import convert, tunable

STEPS, BITS = 8, 4


def fine_tune(model, x, rounds=4000):
    """Train the rounded network to give the exact one's probabilities, on shifted digits."""
    exact, module = tunable(model, x[:1000]).float(), tunable(model, x[:1000], STEPS, BITS).float()
    images = torch.tensor(x).float().view(-1, 28, 28)
    optimiser = torch.optim.Adam(module.parameters(), 5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rounds)
    for _ in range(rounds):
        batch = images[torch.randint(len(x), (64,))].roll(
            torch.randint(-1, 2, (2,)).tolist(), (1, 2)
        )
        wanted = exact(batch).detach().flatten(1).div(2).softmax(1)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(batch).flatten(1) / 2, wanted).backward()
        optimiser.step()
        schedule.step()
    return module.double().to_model()


def compare(model, train_x, x, labels):
    """Return the accuracy of the exact model, of plain rounding, and of rounding after tuning."""
    torch.manual_seed(0)
    pair = model, fine_tune(model, train_x)
    programs = [hw.quantize(own, train_x[:1000], STEPS, weight_bits=BITS) for own in pair]
    return [
        (run(x).reshape(len(x), -1).argmax(axis=1) == labels).mean() for run in (model, *programs)
    ]


if __name__ == "__main__":
    train_x, train_y, x, labels = digits()
    model = convert(train_relu_network(train_x, train_y), input_range=(0, 1))
    print(
        "exact {:.1%}, rounded {:.1%}, fine-tuned {:.1%}".format(
            *compare(model, train_x, x, labels)
        )
    )
