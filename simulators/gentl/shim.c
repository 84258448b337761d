/* Exports the GenTL functions, and hands each call to producer.py in the interpreter that loaded
 * this library. Every argument is an integer or a pointer, and no function that is implemented has
 * more than six, so one signature serves all on 64-bit Linux. */
#define _GNU_SOURCE
#include <dlfcn.h>

/* From Python's stable ABI, so that neither its headers nor its library are needed to build. */
int Py_IsInitialized(void) __attribute__((weak));
#pragma weak PyGILState_Ensure
#pragma weak PyGILState_Release
#pragma weak PyImport_ImportModule
#pragma weak PyObject_CallMethod
#pragma weak PyLong_AsLong
#pragma weak Py_DecRef
#pragma weak PyErr_Fetch
#pragma weak PyErr_Restore
#pragma weak PyErr_WriteUnraisable
int PyGILState_Ensure(void);
void PyGILState_Release(int);
void *PyImport_ImportModule(const char *);
void *PyObject_CallMethod(void *, const char *, const char *, ...);
long PyLong_AsLong(void *);
void Py_DecRef(void *);
void PyErr_Fetch(void **, void **, void **);
void PyErr_Restore(void *, void *, void *);
void PyErr_WriteUnraisable(void *);

typedef unsigned long long word;
enum { GC_ERR_ERROR = -1001 };

static int forward(const char *name, word a, word b, word c, word d, word e, word f) {
    Dl_info self;
    if (!Py_IsInitialized || !Py_IsInitialized() || !dladdr((void *)forward, &self))
        return GC_ERR_ERROR;
    int state = PyGILState_Ensure();
    /* A destructor may call while an exception propagates. */
    void *type, *value, *trace;
    PyErr_Fetch(&type, &value, &trace);
    void *module = PyImport_ImportModule("simulators.gentl.producer"), *result = 0;
    if (module)
        result = PyObject_CallMethod(module, "dispatch_call", "ssKKKKKK", self.dli_fname, name, a, b, c, d, e, f);
    int code = result ? PyLong_AsLong(result) : GC_ERR_ERROR;
    if (!result)
        PyErr_WriteUnraisable(0);
    Py_DecRef(result);
    Py_DecRef(module);
    PyErr_Restore(type, value, trace);
    PyGILState_Release(state);
    return code;
}

#define F(name) \
    int name(word a, word b, word c, word d, word e, word f) { return forward(#name, a, b, c, d, e, f); }

F(GCInitLib) F(GCCloseLib) F(GCGetInfo) F(GCGetLastError) F(GCRegisterEvent) F(GCUnregisterEvent)
F(GCReadPort) F(GCWritePort) F(GCReadPortStacked) F(GCWritePortStacked)
F(GCGetPortInfo) F(GCGetPortURL) F(GCGetNumPortURLs) F(GCGetPortURLInfo)
F(EventGetData) F(EventGetDataInfo) F(EventGetInfo) F(EventFlush) F(EventKill)
F(TLOpen) F(TLClose) F(TLGetInfo) F(TLUpdateInterfaceList) F(TLGetNumInterfaces)
F(TLGetInterfaceID) F(TLGetInterfaceInfo) F(TLOpenInterface)
F(IFClose) F(IFGetInfo) F(IFGetParentTL) F(IFUpdateDeviceList) F(IFGetNumDevices)
F(IFGetDeviceID) F(IFGetDeviceInfo) F(IFOpenDevice)
F(DevClose) F(DevGetInfo) F(DevGetParentIF) F(DevGetPort) F(DevGetNumDataStreams)
F(DevGetDataStreamID) F(DevOpenDataStream)
F(DSClose) F(DSGetInfo) F(DSGetParentDev) F(DSStartAcquisition) F(DSStopAcquisition)
F(DSAnnounceBuffer) F(DSAllocAndAnnounceBuffer) F(DSQueueBuffer) F(DSFlushQueue) F(DSRevokeBuffer)
F(DSGetBufferID) F(DSGetBufferInfo) F(DSGetBufferChunkData) F(DSGetNumBufferParts)
F(DSGetBufferPartInfo) F(DSAnnounceCompositeBuffer) F(DSGetNumFlows) F(DSGetFlowInfo)
F(DSGetNumBufferSegments) F(DSGetBufferSegmentInfo)
