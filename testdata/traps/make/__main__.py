"""Write the traps: tiny valid models that tempt an optimizer into a wrong rewrite."""

from pathlib import Path

from attention import attention_traps
from folding import folding_traps
from fusion import fusion_traps
from shapes import shape_traps
from structure import structure_traps
from trap import write

for group in (structure_traps, folding_traps, shape_traps, fusion_traps, attention_traps):
    write(group(), Path(__file__).parents[1])
