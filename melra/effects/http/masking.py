from melra.effects.masking import Mask as Mask
