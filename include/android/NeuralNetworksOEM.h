/* Codes that Android leaves to device makers. A model accepts them, but no device runs them. */
#ifndef RANVIER_ANDROID_NEURAL_NETWORKS_OEM_H
#define RANVIER_ANDROID_NEURAL_NETWORKS_OEM_H

/* NOLINTBEGIN: this is C, and the names are Android's. */
enum { ANEURALNETWORKS_OEM_SCALAR = 10000, ANEURALNETWORKS_TENSOR_OEM_BYTE = 10001 };
enum { ANEURALNETWORKS_OEM_OPERATION = 10000 };
/* NOLINTEND */

#endif
