"""`check`, for cohorts of lesions and of slides."""

from lesionary.api.checking.command import check

__all__ = ["check"]
