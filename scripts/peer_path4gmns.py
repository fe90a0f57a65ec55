"""Estimate a matrix with Path4GMNS: `python peer_path4gmns.py GMNS_DIR ITERATIONS`.

This whole command is timed, so it imports nothing that Path4GMNS does not need. The functions
it calls read and write only that folder; none of them downloads anything.
"""

import sys

import path4gmns as pg


def main(folder: str, iterations: int) -> None:
    network = pg.read_network(input_dir=folder)
    pg.read_demand(network, input_dir=folder)
    pg.find_ue(network, 20, 20)
    pg.read_measurements(network, input_dir=folder)
    pg.conduct_odme(network, iterations)
    # It writes no matrix: the estimate is the sum of each pair's route flows.
    pg.output_columns(network, output_dir=folder)
    pg.output_link_performance(network, mode="odme", output_dir=folder)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
