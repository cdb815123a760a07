"""How the worker and the client connect to Temporal."""

import asyncio
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    JSONPlainPayloadConverter,
)
from temporalio.envconfig import ClientConfig

from trueup.clouds.protocol import Settings
from trueup.model.contracts import TASK_QUEUE
from trueup.model.errors import TrueupError

_PATIENCE = 6


class _CompactJson(PydanticJSONPlainPayloadConverter):
    """Plain JSON without the fields that hold their default, which halves a history."""

    def to_payload(self, value: Any) -> Payload | None:
        if not isinstance(value, BaseModel):
            return super().to_payload(value)
        data = value.model_dump_json(exclude_defaults=True).encode()
        return Payload(metadata={"encoding": self.encoding.encode()}, data=data)


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        standard = DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_CompactJson() if isinstance(c, JSONPlainPayloadConverter) else c for c in standard))


DATA_CONVERTER = replace(DataConverter.default, payload_converter_class=_Payloads)


def task_queue(settings: Settings) -> str:
    return settings.get("TRUEUP_TASK_QUEUE") or TASK_QUEUE


async def connect(settings: Settings, **options: Any) -> Client:
    """By the SDK's standard `TEMPORAL_*` variables and profiles."""
    config: dict[str, Any] = {"target_host": "localhost:7233"}
    try:
        config |= ClientConfig.load_client_connect_config(override_env_vars=dict(settings))
        async with asyncio.timeout(_PATIENCE):
            return await Client.connect(**config, data_converter=DATA_CONVERTER, **options)
    except (RuntimeError, ValueError, TimeoutError) as error:
        why = "connection refused" if "ConnectionRefused" in str(error) else str(error) or "no answer"
        raise TrueupError(
            f"cannot reach Temporal at {config['target_host']} ({why}). Start one with `trueup dev`, "
            "or point at yours with TEMPORAL_ADDRESS or --env-file"
        ) from None
