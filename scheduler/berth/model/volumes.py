"""The volume sources of a pod that bear on where it can run."""

from msgspec import field

from berth.model.meta import Model


class ClaimSource(Model, frozen=True):
    claim_name: str = ""


class EphemeralSource(Model, frozen=True):
    pass


class Volume(Model, frozen=True):
    name: str = ""
    claim: ClaimSource | None = field(default=None, name="persistentVolumeClaim")
    ephemeral: EphemeralSource | None = None
