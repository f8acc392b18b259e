"""Delivers the alerts topic to webhooks. docs/alerts.md describes what a receiver gets."""

from phigate.streams.alerts.relay import Relay, RelaySettings
from phigate.streams.alerts.webhook import Webhook

__all__ = ["Relay", "RelaySettings", "Webhook"]
