from bigpca.passes.missing import refuse_missing
from bigpca.passes.moments import Summarize
from bigpca.passes.runner import blocks_for

__all__ = ["Summarize", "blocks_for", "refuse_missing"]
