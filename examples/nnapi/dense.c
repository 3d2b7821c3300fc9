/* One fully connected layer with a ReLU, through the Android Neural Networks API.
 *
 *     cc examples/nnapi/dense.c -Iinclude -Lbuild/lib -lneuralnetworks -o dense
 *     LD_LIBRARY_PATH=build/lib ./dense
 */
#include <android/NeuralNetworks.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int result) {
  if (result != ANEURALNETWORKS_NO_ERROR) {
    fprintf(stderr, "NNAPI gave %d; RANVIER_LOG=1 says why\n", result);
    exit(1);
  }
}

int main(void) {
  const float weights[2][3] = {{1, 2, 3}, {-1, -1, -1}};
  const float bias[2] = {0.5F, 0.5F};
  const int32_t activation = ANEURALNETWORKS_FUSED_RELU;

  /* Operands are numbered in the order in which they are added. */
  const ANeuralNetworksOperandType operands[] = {
      {ANEURALNETWORKS_TENSOR_FLOAT32, 2, (const uint32_t[]){1, 3}, 0, 0}, /* 0: x */
      {ANEURALNETWORKS_TENSOR_FLOAT32, 2, (const uint32_t[]){2, 3}, 0, 0}, /* 1: weights */
      {ANEURALNETWORKS_TENSOR_FLOAT32, 1, (const uint32_t[]){2}, 0, 0},    /* 2: bias */
      {ANEURALNETWORKS_INT32, 0, NULL, 0, 0},                              /* 3: activation */
      {ANEURALNETWORKS_TENSOR_FLOAT32, 2, (const uint32_t[]){1, 2}, 0, 0}, /* 4: y */
  };
  const uint32_t inputs[] = {0, 1, 2, 3};
  const uint32_t output = 4;

  ANeuralNetworksModel* model;
  check(ANeuralNetworksModel_create(&model));
  for (int i = 0; i < 5; ++i) check(ANeuralNetworksModel_addOperand(model, &operands[i]));
  check(ANeuralNetworksModel_setOperandValue(model, 1, weights, sizeof weights));
  check(ANeuralNetworksModel_setOperandValue(model, 2, bias, sizeof bias));
  check(ANeuralNetworksModel_setOperandValue(model, 3, &activation, sizeof activation));
  check(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_FULLY_CONNECTED, 4, inputs, 1,
                                          &output));
  check(ANeuralNetworksModel_identifyInputsAndOutputs(model, 1, inputs, 1, &output));
  check(ANeuralNetworksModel_finish(model));

  ANeuralNetworksCompilation* compilation;
  check(ANeuralNetworksCompilation_create(model, &compilation));
  check(ANeuralNetworksCompilation_finish(compilation));

  const float x[3] = {1, 10, 100};
  float y[2];
  ANeuralNetworksExecution* execution;
  check(ANeuralNetworksExecution_create(compilation, &execution));
  check(ANeuralNetworksExecution_setInput(execution, 0, NULL, x, sizeof x));
  check(ANeuralNetworksExecution_setOutput(execution, 0, NULL, y, sizeof y));
  check(ANeuralNetworksExecution_compute(execution));
  printf("y = %g, %g\n", y[0], y[1]);

  ANeuralNetworksExecution_free(execution);
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return 0;
}
