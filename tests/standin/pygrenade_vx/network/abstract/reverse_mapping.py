def get_locally_placed_neuron_coordinates(population_descriptor, mapped_topology):
    return mapped_topology[population_descriptor]
