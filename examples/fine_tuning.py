"""Win back what rounding to 4 steps and 2-bit weights costs, measured on the integer emulator."""

import torch
from digits import accuracy, load_digits, trained_relu_network

import srm_hardware as hw
from srm_converters import convert, tunable

TEMPERATURE = 2  # softens the probabilities, so that the runners-up count too


def fine_tune(model, x, steps, bits, rounds):
    """Train the rounded network to give the exact one's probabilities, on shifted digits."""
    exact = tunable(model, x[:1000]).float()
    module = tunable(model, x[:1000], steps, bits).float()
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


def rounded_and_tuned(model, x, steps, bits, rounds):
    """Return two integer programs: of the model as it is, and of the model after fine-tuning."""
    torch.manual_seed(0)
    models = model, fine_tune(model, x, steps, bits, rounds)
    return [hw.quantize(own, x[:1000], steps, weight_bits=bits) for own in models]


if __name__ == "__main__":
    train_x, train_y, x, labels = load_digits()
    model = convert(trained_relu_network(train_x, train_y), input_range=(0, 1))
    programs = rounded_and_tuned(model, train_x, steps=4, bits=2, rounds=1000)
    exact = accuracy(model(x), labels)
    rounded, tuned = (accuracy(program(x), labels) for program in programs)
    print(f"Accuracy: {exact:.1%} exact, {rounded:.1%} rounded, {tuned:.1%} fine-tuned")

    assert rounded < exact - 0.2, "such coarse rounding ruins the network"
    assert tuned > exact - 0.08, "and fine-tuning wins most of it back"
