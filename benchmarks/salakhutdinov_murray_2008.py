"""Salakhutdinov & Murray (2008), "On the quantitative analysis of deep belief networks", on MNIST."""

from papers import reproduce

import harmonium as hm


def bound(setting):
    model = hm.DeepBeliefNetwork((500, 2000), random_state=setting.seed).fit(setting.train)
    return "DBN 784-500-2000, likelihood bound", "−85.97", setting.likelihood(model)


if __name__ == "__main__":
    reproduce(__doc__, [bound])
