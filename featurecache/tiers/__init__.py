"""Tables beyond this process's memory, and the host cache in front of them."""

from .disk import DiskFeatures
from .host import HostCaches, Stager, Visit
from .sharded import ShardedFeatures

__all__ = ["DiskFeatures", "HostCaches", "ShardedFeatures", "Stager", "Visit"]
