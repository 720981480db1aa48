import os
import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    def find(name):
        if not shutil.which(name):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return shutil.which(name)

    return find
