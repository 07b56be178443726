from executors.models.servers import (
    Boot,
    Executor,
    ExecutorStatus,
    FeatureFloor,
    KeyRing,
    executor_queue,
    judge,
    tag_queue,
)
from executors.models.tenancy import Company, GroupRole, Identity, Membership, Role, Secret, Tag, Token

__all__ = [
    "Boot",
    "Company",
    "Executor",
    "ExecutorStatus",
    "FeatureFloor",
    "GroupRole",
    "Identity",
    "KeyRing",
    "Membership",
    "Role",
    "Secret",
    "Tag",
    "Token",
    "executor_queue",
    "judge",
    "tag_queue",
]
