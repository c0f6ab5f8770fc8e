"""The family of each operator: the heading that it stands under in `opwatch list` and on the site.

A module can't say this. Several modules may declare one operator, and a class can't move to another, because its
module is part of its cases' names. Going by the operator's name also places results that any release has stored.
"""

from collections.abc import Iterable

from .case import Case

# Each of the catalogue's operators stands here once.
_OPERATORS = {
    "activation": """
        celu clipped_relu crelu dropout elu gelu glu hard_sigmoid hard_swish hardshrink hardtanh leaky_relu log_sigmoid
        log_softmax maxout mish prelu relu selu sigmoid softmax softmin softplus softshrink softsign swish tanh
        tanhshrink threshold
    """,
    "arithmetic": """
        add addcdiv addcmul arctan2 bias bitwise_and bitwise_or bitwise_xor copysign divide divmod equal floor_divide
        fmax fmin fmod gcd greater heaviside hypot isclose lcm ldexp left_shift less linear_interpolate logaddexp
        logaddexp2 logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal polyval power
        remainder right_shift scale squared_difference subtract where xlogy
    """,
    "attention": "attention multihead_attention",
    "chains": "bias_gelu convolution_scale_silu masked_softmax residual_layer_normalization rotary_embedding swiglu",
    "convolution": """
        col2im convolution_1d convolution_2d convolution_nd convolve_signal correlate deconvolution_1d deconvolution_2d
        deconvolution_nd deformable_convolution_2d depthwise_convolution_2d dilated_convolution_2d
        grouped_convolution_2d im2col local_convolution_2d
    """,
    "creation": "arange diag eye from_list linspace loadtxt meshgrid save_and_load triangle_indices vander zeros",
    "fft": "fft fft2 fftn fftshift ifft irfft rfft rfft2 stft",
    "indexing": """
        add_at argwhere assign_by_mask assign_to_slice choose compress diagonal embedding embedding_bag gather index_add
        index_by_two_arrays index_copy index_fill masked_fill masked_scatter masked_select nonzero one_hot
        put_along_axis putmask ravel_multi_index scatter scatter_reduce select select_item take unravel_index
    """,
    "joining": """
        block block_diagonal broadcast_to cast channel_shuffle concatenate copy delete fill flip insert packbits
        pad_sequence repeat reshape resize roll rot90 split stack tile transpose trim_zeros unbind unpackbits
    """,
    "linalg": """
        addmm baddbmm batch_matmul bilinear cholesky cholesky_solve condensed_distances condition_number cross
        determinant dot eig eigenvalues eigh einsum gram inner inverse kron least_squares linear log_determinant lu
        matmul matrix_exponential matrix_norm matrix_power matrix_rank matrix_vector multi_dot outer pairwise_distances
        polyfit pseudo_inverse qr singular_values solve solve_triangular svd tensordot trace tril triu vecdot
    """,
    "loss": """
        accuracy binary_cross_entropy connectionist_temporal_classification contrastive cosine_similarity
        gaussian_kl_divergence gaussian_nll hinge hinge_embedding_loss huber_loss kl_divergence margin_ranking_loss
        mean_absolute_error mean_squared_error multi_margin_loss negative_log_likelihood pairwise_distance poisson_nll
        sigmoid_cross_entropy smoothl1_loss soft_margin_loss softmax_cross_entropy triplet
    """,
    "normalization": """
        batch_normalization fixed_batch_normalization group_normalization instance_normalization l2_normalization
        layer_normalization local_response_normalization renorm rms_normalization
    """,
    "optimizers": """
        adadelta_step adagrad_step adam_step adamax_step adamw_step clip_gradient_norm momentum_step rmsprop_step
        sgd_step
    """,
    "padding": "circular_pad constant_pad reflection_pad replication_pad",
    "pointwise": """
        absolute angle arccos arccosh arcsin arcsinh arctan arctanh besseli0 bitwise_count bitwise_not cbrt ceil clip
        conjugate cos cosh degrees_to_radians digamma entropy erf erfc erfinv exp exp2 expm1 floor frac frexp isfinite
        isinf isnan lgamma log log10 log1p log2 logical_not logit modf nan_to_num ndtr ndtri negative radians_to_degrees
        reciprocal round round_to_decimals rsqrt sign signbit sin sinc sinh sqrt square tan trunc
    """,
    "pooling": """
        adaptive_average_pooling_2d adaptive_average_pooling_3d adaptive_max_pooling_2d average_pooling_1d
        average_pooling_2d average_pooling_nd lp_pooling_2d max_pooling_1d max_pooling_2d max_pooling_nd max_unpool_2d
        max_unpool_3d spatial_pyramid_pooling_2d
    """,
    "quantized": """
        dequantize fake_quantize int8_matmul quantize quantized_add quantized_convolution quantized_linear
        quantized_max_pooling
    """,
    "recurrent": "gru_cell lstm_cell lstm_gates n_step_gru n_step_lstm n_step_rnn",
    "reduction": """
        all allclose aminmax any apply_along_axis argmax argmin array_equal bincount correlation count_nonzero
        covariance cummax cummin cumprod cumsum diff gradient histogram histogram_2d logcumsumexp logsumexp max mean min
        nanargmax nancumsum nanmax nanmean nanmin nansum nanvar peak_to_peak prod reduce_at squared_norm
        standard_deviation sum trapezoid unwrap variance variance_and_mean vector_norm weighted_average
    """,
    "roi": "roi_align_2d roi_pooling_2d",
    "sampling": """
        random_bernoulli random_beta random_choice random_exponential random_gamma random_integers random_normal
        random_permutation random_poisson random_uniform
    """,
    "sorting": """
        argpartition argsort digitize interp intersection isin kth_value lexsort median mode nanmedian nanquantile
        quantile searchsorted set_difference sort symmetric_difference top_k topk union unique unique_consecutive
    """,
    "sparse": "coalesce sparse_add sparse_matmul sparse_matvec sparse_softmax sparse_sum to_dense to_sparse",
    "startup": "import",
    "training": "highway lstm_tagger residual_block transformer_layer",
    "upsampling": """
        affine_grid depth_to_space downsample_antialiased grid_sample pixel_shuffle pixel_unshuffle space_to_depth
        upsample_bicubic upsample_bilinear upsample_linear upsample_nearest upsample_trilinear upsampling_2d
    """,
}
CATALOGUE_FAMILIES = {operator: family for family, operators in _OPERATORS.items() for operator in operators.split()}


def families_of(cases: Iterable[Case]) -> dict[str, str]:
    """The family of each of their operators. For a user's own, it is the first module by name that declares it."""
    families: dict[str, str] = {}
    for operator, module in sorted({(case.operator, case.benchmark.module) for case in cases if case.operator}):
        families.setdefault(operator, CATALOGUE_FAMILIES.get(operator, module))
    return families
