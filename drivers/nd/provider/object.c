/* Reference counts and overlapped requests, which all objects have in common. */
#include "drivers/nd/provider/core.h"

static _Atomic unsigned object_count;

bool objects_exist(void)
{
    return object_count;
}

void *object_new(size_t bytes, const struct object_class *class, const struct creation *creation)
{
    struct object *object = calloc(1, bytes);

    *creation->object = object;
    if (!object)
        return nullptr;
    object->methods = creation->face->methods;
    object->face = creation->face;
    object->class = class;
    object->references = 1;
    object->adapter = creation->adapter;
    object->file = creation->file;
    TAILQ_INIT(&object->pending);
    object_depend(object, (struct object *)creation->adapter);
    object_count++;
    return object;
}

void object_depend(struct object *object, struct object *parent)
{
    struct object **slot = object->parents;

    if (!parent)
        return;
    while (*slot)
        slot++;
    *slot = parent;
    object_add_reference(parent);
}

void *object_as(void *candidate, const struct face *face, const void *user)
{
    struct object *object = candidate;

    return object && object->methods == face->methods &&
                   object->adapter == ((const struct object *)user)->adapter
               ? object
               : nullptr;
}

bool face_has(const struct face *face, REFIID iid)
{
    return IsEqualIID(iid, &IID_IUnknown) || IsEqualIID(iid, face->iid) ||
           (face->base_iid && IsEqualIID(iid, face->base_iid));
}

HRESULT object_query(void *self, REFIID iid, void **found)
{
    if (!found)
        return E_POINTER;
    *found = nullptr;
    if (!face_has(((struct object *)self)->face, iid))
        return E_NOINTERFACE;
    object_add_reference(self);
    *found = self;
    return S_OK;
}

ULONG object_add_reference(void *self)
{
    return ++((struct object *)self)->references;
}

static void cancel(struct object *object)
{
    if (object->class->cancel)
        object->class->cancel(object);
    while (!TAILQ_EMPTY(&object->pending))
        pending_complete(object, TAILQ_FIRST(&object->pending), ND_CANCELED);
}

ULONG object_release(void *self)
{
    struct object *object = self;
    ULONG references = --object->references;

    if (references)
        return references;
    enter();
    cancel(object);
    if (object->class->destroy)
        object->class->destroy(object);
    leave(ND_SUCCESS);
    for (unsigned i = MAX_OBJECT_PARENTS; i--;)
        if (object->parents[i])
            object_release(object->parents[i]);
    if ((struct object *)object->adapter == object)
        engine_drop();
    free(object);
    object_count--;
    return 0;
}

HRESULT object_cancel(void *self)
{
    enter();
    cancel(self);
    return leave(ND_SUCCESS);
}

static bool has_completed(const void *overlapped)
{
    return HasOverlappedIoCompleted((const OVERLAPPED *)overlapped);
}

HRESULT object_result(void *self, OVERLAPPED *overlapped, BOOL wait)
{
    if (!overlapped)
        return ND_INVALID_PARAMETER;
    if (wait || has_completed(overlapped) || !engine_poll())
        enter();
    if (wait && !has_completed(overlapped))
        engine_wait(has_completed, overlapped);
    return leave((HRESULT)overlapped->Internal);
}

HRESULT pending_add(struct object *object, OVERLAPPED *overlapped, enum wait_tag tag,
                    struct connector *connector)
{
    struct pending *pending = overlapped ? malloc(sizeof *pending) : nullptr;

    if (!pending)
        return overlapped ? ND_NO_MEMORY : ND_INVALID_PARAMETER;
    *pending = (struct pending){.overlapped = overlapped, .tag = tag, .connector = connector};
    TAILQ_INSERT_TAIL(&object->pending, pending, link);
    NdWin32BeginRequest(overlapped);
    return ND_PENDING;
}

void pending_complete(struct object *object, struct pending *pending, HRESULT status)
{
    TAILQ_REMOVE(&object->pending, pending, link);
    if (pending->connector)
        pending->connector->listener = nullptr;
    NdWin32CompleteRequest(object->file, pending->overlapped, status);
    free(pending);
    engine_note_unpolled_work();
    engine_signal();
}

bool pending_complete_all(struct object *object, enum wait_tag tag, HRESULT status)
{
    bool any = false;

    for (struct pending *pending = TAILQ_FIRST(&object->pending), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, link);
        if (pending->tag == tag) {
            pending_complete(object, pending, status);
            any = true;
        }
    }
    return any;
}

HRESULT overlapped_succeed(const struct object *object, OVERLAPPED *overlapped)
{
    if (overlapped) {
        overlapped->InternalHigh = 0;
        NdWin32CompleteRequest(object->file, overlapped, ND_SUCCESS);
    }
    return ND_SUCCESS;
}
