import numpy as np
import pytest


@pytest.fixture
def place(device, request):
    """Puts an array on each device in turn."""
    return np.asarray if device == "cpu" else request.getfixturevalue("cuda").asarray
