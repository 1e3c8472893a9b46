"""Convert pretrained ResNet-18 and classify scikit-image's photographs from spikes.

Needs torch, huggingface_hub and scikit-image. The weights are timm's resnet18.a1_in1k.
"""

import time

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from skimage import data, transform
from torch import nn

from srm_converters import convert, report, verify

MEAN = np.array([0.485, 0.456, 0.406])[:, None, None]
DEVIATION = np.array([0.229, 0.224, 0.225])[:, None, None]
INPUT_RANGE = (-MEAN / DEVIATION, (1 - MEAN) / DEVIATION)
PHOTOGRAPHS = ("chelsea", "coffee", "rocket", "astronaut")


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            shrink = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shrink, nn.BatchNorm2d(outputs))

    def forward(self, x):
        hidden = self.bn1(self.conv1(x)).relu_()
        return (self.bn2(self.conv2(hidden)) + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(dim=(2, 3)))


def pretrained():
    network = ResNet18()
    network.load_state_dict(
        load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    )
    return network.eval()


def photograph(name):
    """Return the central square, at 224 by 224 and normalised as in training."""
    image = getattr(data, name)()
    side = min(image.shape[:2])
    top, left = ((n - side) // 2 for n in image.shape[:2])
    square = transform.resize(image[top : top + side, left : left + side], (224, 224))
    return (square.transpose(2, 0, 1) - MEAN) / DEVIATION


if __name__ == "__main__":
    source, photographs = pretrained(), np.stack([photograph(name) for name in PHOTOGRAPHS])
    start = time.perf_counter()
    model = convert(source, input_shape=(3, 224, 224), input_range=INPUT_RANGE)
    print(f"Converted in {time.perf_counter() - start:.1f} s: {model}\n")
    verification = verify(model, source, photographs)
    print(report(model, photographs), verification, sep="\n\n")
    chances, classes = torch.tensor(model(photographs)).softmax(1).max(1)
    for name, chance, found in zip(PHOTOGRAPHS, chances, classes, strict=True):
        print(f"{name}: ImageNet class {found} ({chance:.0%})")

    assert verification.passed
    assert verification.agreement == 1
    assert 281 <= classes[0] <= 285, "Chelsea is a cat"
