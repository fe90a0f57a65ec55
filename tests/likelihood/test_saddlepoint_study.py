from scripts.study_saddlepoint import NETWORKS, errors


def test_the_saddlepoints_errors_in_ratios_are_a_tenth_of_the_gaussians():
    found = errors(NETWORKS["figure of eight"], mean_count=2, days=20)
    assert found["saddlepoint"] < found["gaussian"] / 10
