"""The volume sources of a pod that bear on where it can run."""

from msgspec import field

from berth.model.meta import Model


class ClaimSource(Model, frozen=True):
    claim_name: str = ""


class EphemeralSource(Model, frozen=True):
    pass


class LocalSource(Model, frozen=True):
    pass


class ImageSource(Model, frozen=True):
    reference: str = ""


class CsiSource(Model, frozen=True):
    driver: str = ""
    #: Empty for a volume that is written inline in a pod.
    volume_handle: str = ""


class GceDiskSource(Model, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class VolumeIdSource(Model, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class AzureDiskSource(Model, frozen=True):
    disk_uri: str = field(default="", name="diskURI")
    #: The API server always sets it. Older snapshots left it out.
    kind: str = "Managed"


class IscsiSource(Model, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RbdSource(Model, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class DiskSources(Model, frozen=True):
    """The sources that both a pod's volume and a PersistentVolume can have."""

    csi: CsiSource | None = None
    gce: GceDiskSource | None = field(default=None, name="gcePersistentDisk")
    ebs: VolumeIdSource | None = field(default=None, name="awsElasticBlockStore")
    azure: AzureDiskSource | None = field(default=None, name="azureDisk")
    cinder: VolumeIdSource | None = None
    portworx: VolumeIdSource | None = field(default=None, name="portworxVolume")
    iscsi: IscsiSource | None = None
    rbd: RbdSource | None = None


class Volume(DiskSources, frozen=True):
    name: str = ""
    claim: ClaimSource | None = field(default=None, name="persistentVolumeClaim")
    ephemeral: EphemeralSource | None = None
    image: ImageSource | None = None
    empty_dir: LocalSource | None = None
    host_path: LocalSource | None = None
