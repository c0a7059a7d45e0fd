"""Recovery from running out of GPU memory during inference, for every engine."""

from collections.abc import Callable, Sequence


def bisect_on_out_of_memory[T](run_batch: Callable[[Sequence[int]], list[T]], indices: Sequence[int]) -> list[T]:
    """Return `run_batch(indices)`, recursively halving a batch that runs out of memory.

    torch and CTranslate2 both report that as a RuntimeError. It is re-raised for a batch of one index.
    """
    try:
        return run_batch(indices)
    except RuntimeError as error:
        if "out of memory" not in str(error) or len(indices) == 1:
            raise
    # Outside the handler, because the traceback keeps the failed attempt's tensors allocated.
    middle = len(indices) // 2
    return bisect_on_out_of_memory(run_batch, indices[:middle]) + bisect_on_out_of_memory(run_batch, indices[middle:])
