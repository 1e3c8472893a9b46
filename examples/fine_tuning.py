"""Win back what rounding to 8 steps and 4-bit weights costs, measured on the integer emulator."""

import torch
from digits import accuracy, load_digits, trained_relu_network

import srm_hardware as hw
from srm_converters import convert, tunable

STEPS, BITS = 8, 4
TEMPERATURE = 2  # softens the probabilities, so that the runners-up count too


def fine_tune(model, x, rounds=4000):
    """Train the rounded network to give the exact one's probabilities, on shifted digits."""
    exact = tunable(model, x[:1000]).float()
    module = tunable(model, x[:1000], STEPS, BITS).float()
    images = torch.tensor(x).float().view(-1, 28, 28)
    optimiser = torch.optim.Adam(module.parameters(), 5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rounds)
    for _ in range(rounds):
        batch = images[torch.randint(len(x), (64,))]
        batch = batch.roll(shifts=torch.randint(-1, 2, (2,)).tolist(), dims=(1, 2))
        wanted = (exact(batch).detach().flatten(1) / TEMPERATURE).softmax(1)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(batch).flatten(1) / TEMPERATURE, wanted).backward()
        optimiser.step()
        schedule.step()
    return module.double().to_model()


def rounded_and_tuned(model, x):
    """Return two integer programs: of the model as it is, and of the model after fine-tuning."""
    torch.manual_seed(0)
    models = model, fine_tune(model, x)
    return [hw.quantize(own, x[:1000], STEPS, weight_bits=BITS) for own in models]


def distance(scores, others):
    """Return the mean share of probability that two networks give to different classes."""
    first, second = (torch.tensor(own).softmax(1) for own in (scores, others))
    return (first - second).abs().sum(1).mean().item() / 2


if __name__ == "__main__":
    train_x, train_y, x, labels = load_digits()
    model = convert(trained_relu_network(train_x, train_y), input_range=(0, 1))
    exact = model(x)
    rounded, tuned = (program(x) for program in rounded_and_tuned(model, train_x))
    print(f"exact: accuracy {accuracy(exact, labels):.1%}")
    for name, scores in (("rounded", rounded), ("fine-tuned", tuned)):
        error = distance(scores, exact)
        print(f"{name}: accuracy {accuracy(scores, labels):.1%}, probabilities off by {error:.2%}")

    assert distance(tuned, exact) < distance(rounded, exact)
    assert accuracy(tuned, labels) > accuracy(exact, labels) - 0.01
