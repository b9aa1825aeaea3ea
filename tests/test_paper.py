"""Among the trees that a default run visits, some beat those that the 1998 paper printed."""

from problems import reference

from bcart_jax._growing import cart_sequence
from bcart_jax._posterior import fit_posterior
from bcart_jax._run import Settings


def least_loss(name, n_leaves):
    problem, answer = reference(name)
    loss = fit_posterior(problem, Settings()).best_fit_by_leaves[n_leaves].loss
    assert loss >= answer["best_fit_by_leaves"][str(n_leaves)] - 1e-3
    return loss


def test_kyphosis_with_seven_leaves_fits_better_than_the_printed_tree():
    assert least_loss("kyphosis_1998", 7) <= 31.80


def test_ozone_with_twelve_leaves_gains_more_on_cart_than_the_printed_tree():
    cart = {tree.n_leaves: tree.loss for tree in cart_sequence(reference("ozone_1998")[0])}
    assert least_loss("ozone_1998", 12) <= 0.74 * cart[12]
