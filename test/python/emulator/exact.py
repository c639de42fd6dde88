"""Floating-point formats in rational arithmetic, as a reference for the emulator."""

import math
import random
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    exponent_bits: int
    mantissa_bits: int

    @property
    def width(self):
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def sign(self):
        return 1 << (self.width - 1)

    @property
    def bias(self):
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def one(self):
        return self.bias << self.mantissa_bits

    @property
    def infinity(self):
        return self.sign - (1 << self.mantissa_bits)

    @property
    def nan(self):
        return self.sign - 1

    def is_nan(self, bits):
        return bits % self.sign > self.infinity

    def decode(self, bits):
        """The value as a Python float, which holds all of these formats exactly."""
        field, mantissa = divmod(bits % self.sign, 1 << self.mantissa_bits)
        if bits % self.sign >= self.infinity:
            value = math.nan if mantissa else math.inf
        else:
            mantissa += bool(field) << self.mantissa_bits
            value = math.ldexp(mantissa, max(field, 1) - self.bias - self.mantissa_bits)
        return -value if bits & self.sign else value

    def encode(self, value, mode="rn"):
        """Rounds a float, an int or a Fraction."""
        if isinstance(value, float) and (value == 0 or not math.isfinite(value)):
            if math.isnan(value):
                return self.nan
            return (self.infinity if value else 0) | self.sign * (math.copysign(1, value) < 0)
        negative, magnitude = value < 0, abs(Fraction(value))
        if not magnitude:
            return 0
        exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
        exponent = max(exponent - (magnitude < Fraction(2) ** exponent), 1 - self.bias)
        units = magnitude / Fraction(2) ** (exponent - self.mantissa_bits)
        inwards = mode in ("rz", "rp" if negative else "rm")
        if mode == "rn":
            rounded = round(units)
        elif mode == "rna":
            rounded = math.floor(units + Fraction(1, 2))
        else:
            rounded = math.floor(units) if inwards else math.ceil(units)
        bits = ((exponent + self.bias - 1) << self.mantissa_bits) + rounded
        return min(bits, self.infinity - inwards) | self.sign * negative

    def flush(self, bits):
        return bits if bits & self.infinity else bits & self.sign

    def saturate(self, bits):
        return min(bits, self.one) if self.decode(bits) > 0 else 0

    def relu(self, bits):
        if self.is_nan(bits):
            return self.nan
        return 0 if bits & self.sign else bits

    def keep_finite(self, bits):
        return bits - (bits % self.sign == self.infinity)

    def samples(self, count, seed):
        """Special values, neighbours of 1, sparse mantissas that make ties, and anything."""
        rng = random.Random(seed)
        smallest_normal = 1 << self.mantissa_bits
        special = [0, 0, 1, smallest_normal - 1, smallest_normal, self.one]
        special += [self.infinity - 1, self.infinity, self.infinity + 1, self.nan]

        def draw():
            mantissa = rng.getrandbits(self.mantissa_bits)
            sparse = sum({1 << rng.randrange(self.mantissa_bits) for _ in range(2)})
            near_one = self.one + rng.randint(-12, 12) * smallest_normal
            choices = [rng.choice(special), mantissa, rng.getrandbits(self.width - 1)]
            choices += [rng.choice(special), near_one + mantissa, near_one + sparse]
            return rng.choice(choices) | rng.choice([0, self.sign])

        return [draw() for _ in range(count)]


FORMATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}
