"""The float32 matrix product.

PyTorch's MKL runs at half speed on AMD's processors, and its oneDNN compiles anew for each shape,
which a batch of sequences changes at every step. This one also reads any strides, and adds a bias.
"""
