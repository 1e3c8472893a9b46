"""From a trained ReLU network to Lava: convert, quantise, report, export and run."""

import srm_hardware as hw
from srm_cli.demo import digits, train_relu_network
from srm_converters import convert

train_x, train_y, x, labels = digits()
model = convert(train_relu_network(train_x, train_y), input_range=(0, 1))
program = hw.quantize(model, train_x[:1000], steps=16)
print(hw.report(program, model, x))
hw.sweep(model, train_x[:1000], x, labels).plot().savefig("sweep.png")

exported = hw.to_lava(program, "digits.pyz")
hw.to_netx(program, "digits.net")
hw.to_nir(program, "digits.nir")
outputs = exported.run(x[:3])
print("Lava says", outputs.argmax(axis=1), "for", labels[:3])
print("Equal to the emulator:", (outputs == program(x[:3])).all())
