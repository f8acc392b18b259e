"""Delivers the alerts topic to webhooks. docs/alerts.md describes what a receiver gets."""

from phigate.alerts.relay import Relay, RelaySettings
from phigate.alerts.webhook import Webhook

__all__ = ["Relay", "RelaySettings", "Webhook"]
