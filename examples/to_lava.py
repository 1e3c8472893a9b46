"""From a trained ReLU network to Lava: convert, quantise, report, export and run."""

from digits import accuracy, load_digits, trained_relu_network

import srm_hardware as hw
from srm_converters import convert

train_x, train_y, x, labels = load_digits()
model = convert(trained_relu_network(train_x, train_y), input_range=(0, 1))
program = hw.quantize(model, train_x[:1000], decision="argmax")
print(hw.report(program, model, x, decision="argmax"))
hw.sweep(model, train_x[:1000], x, labels).plot().savefig("sweep.png")

exported = hw.to_lava(program, "digits.pyz")
hw.to_netx(program, "digits.net")
hw.to_nir(program, "digits.nir")
outputs = exported.run(x[:3])
print("Lava says", outputs.argmax(axis=1), "for", labels[:3])
exact, rounded = accuracy(model(x), labels), accuracy(program(x), labels)
print(f"Accuracy: {exact:.1%} exact, {rounded:.1%} on the emulator")

assert (outputs == program(x[:3])).all(), "Lava and the emulator agree to the last bit"
assert exact > 0.9
assert rounded > exact - 0.01, "rounding costs less than a point"
