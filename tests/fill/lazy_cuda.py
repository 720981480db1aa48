"""A double for `torch.cuda` whose streams run queued work as late as events allow.

Device memory is host memory that starts as garbage. As in torch's allocator, a freed block is at once
reusable by the stream that allocated it, unless `record_stream` named others; the double then queues an
overwrite. With `eager_side`, side streams instead run as early as they may, which exposes such reuse.
"""

import contextlib
import threading
import weakref
from collections import deque

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from featurecache.fill import cuda, devices, triton_kernels
from featurecache.fill.lane import Lane

GARBAGE = 0x55
GPU = torch.device("cuda", 0)


class Event:
    def __init__(self, gpu):
        self.gpu = gpu

    def record(self, stream):
        self.stream, self.position = stream, stream.queued
        return self

    def synchronize(self):
        self.gpu.blocked_threads.add(threading.current_thread())
        with self.gpu.lock:
            self.stream.run_until(self.position)


class Stream:
    def __init__(self, gpu, eager=False):
        self.gpu, self.eager, self.work, self.queued, self.done = gpu, eager, deque(), 0, 0

    def enqueue(self, item):
        with self.gpu.lock:
            self.work.append(item)
            self.queued += 1
            while self.eager and self.work and not self._blocked():
                self.run_until(self.done + 1)

    def _blocked(self):
        item = self.work[0]
        return isinstance(item, Event) and item.stream.done < item.position

    def run_until(self, position):
        while self.done < position:
            item = self.work.popleft()
            item.stream.run_until(item.position) if isinstance(item, Event) else item()
            self.done += 1

    wait_event = enqueue

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def record_event(self):
        return Event(self.gpu).record(self)

    def synchronize(self):
        self.record_event().synchronize()


class Intercept(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, gpu = dict(kwargs or {}), self.gpu
        if func is torch.empty and kwargs.pop("pin_memory", False):
            return func(*args, **kwargs).fill_(GARBAGE)
        if func is torch.empty and kwargs.get("device") == GPU:
            return gpu.allocate(func(*args, dtype=kwargs["dtype"]))
        if func is torch.Tensor.to and args[1] == GPU:
            if gpu.block_of(args[0]):
                return args[0]
            out = gpu.allocate(args[0])
            gpu.launch(torch.Tensor.copy_, out, args[0])
            if not kwargs.get("non_blocking"):
                gpu.current().synchronize()
            return out
        if func is torch.Tensor.copy_ and not gpu.local.__dict__.get("running"):
            return gpu.launch(func, *args)
        return func(*args, **kwargs)


class LazyCuda:
    def __init__(self, monkeypatch, eager_side):
        self.lock, self.local = threading.RLock(), threading.local()
        self.main, self.blocks, self.freed, self.blocked_threads = Stream(self), {}, deque(), set()
        for name, value in {
            "is_available": lambda: True,
            "current_device": lambda: 0,
            "mem_get_info": lambda device: (1 << 16, 1 << 20),
            "Stream": lambda device: Stream(self, eager_side),
            "Event": lambda blocking: Event(self),
            "current_stream": lambda device: self.current(),
            "device": lambda device: Intercept(self),
            "stream": self.use,
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda t, s: self.block_of(t)[2].add(s))
        monkeypatch.setattr(cuda.CudaLane, "_streams", {})
        monkeypatch.setattr(cuda, "_runs_triton", lambda device: True)
        monkeypatch.setattr(devices, "_lanes", weakref.WeakValueDictionary())
        monkeypatch.setattr(triton_kernels, "launch", self._kernel)

    def current(self):
        return getattr(self.local, "stream", self.main)

    @contextlib.contextmanager
    def use(self, stream):
        previous, self.local.stream = self.current(), stream
        yield
        self.local.stream = previous

    def allocate(self, like):
        memory = np.full(like.numel() * like.element_size() + 8, GARBAGE, np.uint8)
        lent = np.frombuffer(memory.data, np.uint8)
        self.blocks[memory.ctypes.data] = block = (memory, self.current(), set())
        weakref.finalize(lent, self.freed.append, block)
        return torch.from_numpy(lent)[:-8].view(like.dtype).view(like.shape)

    def block_of(self, tensor):
        return self.blocks.get(tensor.untyped_storage().data_ptr())

    def launch(self, function, *tensors):
        """Queue a function on the current stream. Like a kernel, it does not keep device memory alive."""
        while self.freed:
            with contextlib.suppress(IndexError):
                self._reuse(*self.freed.popleft())
        raw = [self._raw(tensor) for tensor in tensors]

        def run():
            self.local.running = True
            function(*raw)
            self.local.running = False

        self.current().enqueue(run)

    def read_later(self, tensor):
        """A training step's read of a tensor. The list is filled when the stream gets there."""
        seen = []
        self.launch(lambda values: seen.extend(values.tolist()), tensor)
        return seen

    def _reuse(self, memory, owner, users):
        for user in users:
            owner.wait_stream(user)
        owner.enqueue(lambda: memory.fill(GARBAGE))

    def _raw(self, tensor):
        block = self.block_of(tensor)
        if block is None:
            return tensor
        whole = torch.from_numpy(block[0])[:-8].view(tensor.dtype)
        return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _kernel(self, kernel, tables, indices):
        plain = Lane(torch.device("cpu"))
        if kernel is triton_kernels.admit_kernel:
            self.launch(plain.admit, *tables, *indices)
        else:
            self.launch(lambda out, *rest: out.copy_(plain.assemble(*rest)), *tables, *indices)
