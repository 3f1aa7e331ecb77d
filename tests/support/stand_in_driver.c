// A stand-in for libcuda, which checks how it is called, and for the part of a GPU's XLA that hands out a stream.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

// With the toolkit's header, the compiler also checks these functions' names and signatures.
#if __has_include("cuda.h")
#include "cuda.h"
#else
typedef int CUresult, CUjit_option, CUstreamCaptureStatus, CUstreamCaptureMode;
typedef void *CUcontext, *CUstream, *CUmodule, *CUfunction;
enum { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
#define cuCtxPushCurrent cuCtxPushCurrent_v2
#define cuCtxPopCurrent cuCtxPopCurrent_v2
#endif

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900 };
typedef struct { CUcontext context; char *image; } Module;

// The test sets these, and reads the counts.
char failing[64];
int failure, device, depth, loads, unloads, launches, queued, capturing, traits;
int (*run)(const char *image, unsigned blocks, unsigned warps, void **parameters);
XLA_FFI_Handler *handler;

static _Alignas(16) char streams[2][16], contexts[2][16];
static CUcontext stack[8];
static CUstreamCaptureMode capture_mode;

#define MAY_FAIL(name) if (!strcmp(failing, name)) return failure

CUresult cuDriverGetVersion(int *version) { *version = 12040; return 0; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : error == 218 ? "CUDA_ERROR_INVALID_PTX" : NULL;
  return *name ? 0 : INVALID_VALUE;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  MAY_FAIL("cuStreamGetCtx");
  if (capturing) return CAPTURE_UNSUPPORTED;
  if (stream != (CUstream)streams[device]) return INVALID_HANDLE;
  *context = (CUcontext)contexts[device];
  return 0;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  MAY_FAIL("cuCtxPushCurrent");
  stack[depth++] = context;
  return 0;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (!depth) return INVALID_CONTEXT;
  *context = stack[--depth];
  MAY_FAIL("cuCtxPopCurrent");
  return 0;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  MAY_FAIL("cuCtxGetCurrent");
  *context = depth ? stack[depth - 1] : NULL;
  return 0;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  MAY_FAIL("cuStreamIsCapturing");
  *status = capturing;
  return stream == (CUstream)streams[device] ? 0 : INVALID_HANDLE;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode old = capture_mode;
  capture_mode = *mode, *mode = old;
  return 0;
}

CUresult cuCtxSynchronize(void) {
  if (capturing) return CAPTURE_UNSUPPORTED;
  queued = 0;
  return 0;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  if (!depth) return INVALID_CONTEXT;
  if (capturing && capture_mode != 2) return CAPTURE_UNSUPPORTED;
  if (count != 2 || options[0] != CU_JIT_ERROR_LOG_BUFFER || options[1] != CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
    return INVALID_VALUE;
  if (!strcmp(failing, "cuModuleLoadDataEx")) snprintf(values[0], (uintptr_t)values[1], "line 7: 100%% wrong");
  MAY_FAIL("cuModuleLoadDataEx");
  Module *made = malloc(sizeof(Module));
  *made = (Module){stack[depth - 1], strdup(image)};
  *module = (CUmodule)made;
  loads++;
  return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  MAY_FAIL("cuModuleGetFunction");
  char entry[80];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  *function = (CUfunction)module;
  return strstr(((Module *)module)->image, entry) ? 0 : NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) {
  if (queued || !depth || stack[depth - 1] != ((Module *)module)->context) return INVALID_CONTEXT;
  ((Module *)module)->context = NULL;
  unloads++;
  return 0;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned warps, unsigned block_z, unsigned shared, CUstream stream, void **parameters,
                        void **extra) {
  MAY_FAIL("cuLaunchKernel");
  Module *module = (Module *)function;
  if (!depth || stack[depth - 1] != module->context || module->context != (CUcontext)contexts[device])
    return INVALID_CONTEXT;
  if (stream != (CUstream)streams[device]) return INVALID_HANDLE;
  if (capture_mode || !blocks || threads != 32 || grid_y * grid_z * block_z != 1 || shared || extra) return INVALID_VALUE;
  launches++, queued++;
  return run(module->image, blocks, warps, parameters);
}

static XLA_FFI_Error *give_stream(XLA_FFI_Stream_Get_Args *arguments) {
  arguments->stream = arguments->struct_size >= XLA_FFI_Stream_Get_Args_STRUCT_SIZE ? streams[device] : NULL;
  return NULL;
}

// The CPU's XLA calls this, and the handler gets its real frame, but an API that has a stream.
XLA_FFI_Error *as_on_a_gpu(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start) {
    XLA_FFI_Error *error = handler(frame);
    traits = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata->traits;
    return error;
  }
  if (!strcmp(failing, "stream")) return handler(frame);
  XLA_FFI_Api api = *frame->api;
  XLA_FFI_CallFrame changed = *frame;
  api.XLA_FFI_Stream_Get = give_stream;
  changed.api = &api;
  if (capturing) stack[depth++] = (CUcontext)contexts[device];  // As XLA does, to begin a capture.
  XLA_FFI_Error *error = handler(&changed);
  depth -= capturing;
  return error;
}
