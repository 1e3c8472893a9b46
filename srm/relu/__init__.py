"""The ReLU graph that the converter, the quantiser and the region counter share."""
