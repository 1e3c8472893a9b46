"""Readers for the public models and samples in SRM_CORPUS."""

import gzip

import numpy as np

CIFAR_MEAN = np.array([0.4914, 0.4822, 0.4465])[:, None, None]
CIFAR_DEVIATION = np.array([0.2471, 0.2435, 0.2616])[:, None, None]
CIFAR_RANGE = (-CIFAR_MEAN / CIFAR_DEVIATION, (1 - CIFAR_MEAN) / CIFAR_DEVIATION)


def mnist(folder):
    """The 10,000 test digits, flat and in [0, 1], and their labels."""
    images, labels = (
        np.frombuffer(gzip.decompress((folder / "samples" / name).read_bytes()), np.uint8)
        for name in ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz")
    )
    return images[16:].reshape(-1, 784) / 255, labels[8:]


def cifar(folder):
    """100 images, channels first and in [0, 1], and their labels."""
    rows = np.loadtxt(folder / "samples" / "cifar10_test.csv", delimiter=",")
    return rows[:, 1:].reshape(-1, 32, 32, 3).transpose(0, 3, 1, 2) / 255, rows[:, 0]
