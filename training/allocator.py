"""Settings for a training process that must be in its environment before it starts."""

# Keep freed activations for the next step, in huge pages, rather than have the kernel zero them again each time.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8589934592"
}
