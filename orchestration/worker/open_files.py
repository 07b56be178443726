import resource

# What a process needs for itself, besides the descriptors of its runs.
_SPARE = 256


def allow_open_files(count: int) -> bool:
    """Raise this process's soft limit if that many would pass it. False if the hard limit is too low."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if count + _SPARE > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * count + _SPARE, hard), hard))
    return fits_the_hard_limit(count)


def fits_the_hard_limit(count: int) -> bool:
    return count + _SPARE <= resource.getrlimit(resource.RLIMIT_NOFILE)[1]
