// RoI max pooling of square images, with one thread for each output.
extern "C" __global__ void roi_pooling(
    const float* x, const float* boxes, float* y, long long count, long long channels, long long side, long long bins)
{
    long long output = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (output >= count) return;
    long long cell = output % (bins * bins), plane = output / (bins * bins);
    const float* box = boxes + 5 * (plane / channels);
    long long width = box[3] - box[1] + 1, height = box[4] - box[2] + 1;
    const float* corner = x + (((long long)box[0] * channels + plane % channels) * side + (long long)box[2]) * side
        + (long long)box[1];
    long long top = cell / bins * height / bins, bottom = ((cell / bins + 1) * height + bins - 1) / bins;
    long long left = cell % bins * width / bins, right = ((cell % bins + 1) * width + bins - 1) / bins;
    float highest = corner[top * side + left];
    for (long long row = top; row < bottom; ++row)
        for (long long column = left; column < right; ++column)
            if (corner[row * side + column] > highest) highest = corner[row * side + column];
    y[output] = highest;
}
