"""Compile the kernels of a worker and of every model into numba's cache, for the image."""

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.models.registry import model_classes
from nextread.streams.worker import load_kernels

load_kernels(Settings(models=tuple(model_classes())))
load_kernels(Settings(format="snowplow", kafka=Kafka(reader_copies=2)))
