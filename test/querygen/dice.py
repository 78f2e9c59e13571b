"""Random choices that can be replayed. A roll of zero always means the simplest choice."""

import random


class Dice:
    def __init__(self, seed=None, replay=()):
        self._random = None if seed is None else random.Random(seed)
        self._replay = iter(replay)
        self.rolls = []

    def below(self, limit):
        roll = self._random.randrange(limit) if self._random else next(self._replay, 0) % limit
        self.rolls.append(roll)
        return roll

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def weighted(self, weights):
        return self.pick([choice for choice, weight in weights.items() for _ in range(weight)])

    def some(self, least, most, make):
        return [make() for _ in range(least + self.below(most - least + 1))]


def shrink(generate, rolls, still_fails, attempts=200):
    """The case with the shortest SQL found by dropping and zeroing rolls.

    Every candidate comes from the generator, so it is as valid and determined as the original.
    """
    best = generate(Dice(replay=rolls))
    tried = set()
    for width in (16, 8, 4, 2, 1, 3, 2, 1):
        for start in reversed(range(len(rolls))):
            for filler in ([], [0] * width):
                dice = Dice(replay=rolls[:start] + filler + rolls[start + width:])
                case = generate(dice)
                if len(case.sql) >= len(best.sql) or case.sql in tried:
                    continue
                tried.add(case.sql)
                if still_fails(case):
                    best, rolls = case, dice.rolls
                if len(tried) >= attempts:
                    return best
    return best
