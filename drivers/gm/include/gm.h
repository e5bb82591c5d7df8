/*
 * GM: reliable, ordered, connectionless messages over Myrinet. This is the GM 2.0 interface; see gm(3).
 * It includes nothing, and compiles as C89 and as C++.
 */
#ifndef _gm_h_
#define _gm_h_

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define GM_API_VERSION_1_0 0x100
#define GM_API_VERSION_1_1 0x101
#define GM_API_VERSION_1_2 0x102
#define GM_API_VERSION_1_3 0x103
#define GM_API_VERSION_1_4 0x104
#define GM_API_VERSION_1_5 0x105
#define GM_API_VERSION_1_6 0x106
#define GM_API_VERSION_2_0 0x200
#define GM_API_VERSION_2_0_6 0x20006
#define GM_API_VERSION_2_0_12 0x2000c
#define GM_API_VERSION_2_0_16 0x20010
#ifndef GM_API_VERSION
#define GM_API_VERSION GM_API_VERSION_2_0_16
#endif

enum gm_api_version {
    _GM_OLDEST_API_VERSION = GM_API_VERSION_1_0,
    _GM_NEWEST_API_VERSION = GM_API_VERSION_2_0_16
};

/* Clients put it on functions that other files call, as GNU C89 allowed. */
#ifndef gm_inline
#ifdef __cplusplus
#define gm_inline inline
#else
#define gm_inline __inline__ __attribute__((__gnu_inline__))
#endif
#endif

#define GM_MAX_HOST_NAME_LEN 128
#define GM_MAX_PORT_NAME_LEN 32
#define GM_NO_SUCH_NODE_ID 0
#define GM_DMA_GRANULARITY 8
#define GM_RDMA_GRANULARITY 64
#define GM_MTU 4096
#define GM_MIN_MESSAGE_SIZE 3

/* Valid after gm_init or gm_open. */
extern unsigned long GM_PAGE_LEN;

enum gm_priority {
    GM_LOW_PRIORITY = 0,
    GM_HIGH_PRIORITY = 1,
    GM_NUM_PRIORITIES = 2
};

typedef enum gm_status {
    GM_SUCCESS = 0,
    GM_FAILURE = 1,
    GM_INPUT_BUFFER_TOO_SMALL = 2,
    GM_OUTPUT_BUFFER_TOO_SMALL = 3,
    GM_TRY_AGAIN = 4,
    GM_BUSY = 5,
    GM_MEMORY_FAULT = 6,
    GM_INTERRUPTED = 7,
    GM_INVALID_PARAMETER = 8,
    GM_OUT_OF_MEMORY = 9,
    GM_INVALID_COMMAND = 10,
    GM_PERMISSION_DENIED = 11,
    GM_INTERNAL_ERROR = 12,
    GM_UNATTACHED = 13,
    GM_UNSUPPORTED_DEVICE = 14,
    GM_SEND_TIMED_OUT = 15,
    GM_SEND_REJECTED = 16,
    GM_SEND_TARGET_PORT_CLOSED = 17,
    GM_SEND_TARGET_NODE_UNREACHABLE = 18,
    GM_SEND_DROPPED = 19,
    GM_SEND_PORT_CLOSED = 20,
    GM_NODE_ID_NOT_YET_SET = 21,
    GM_STILL_SHUTTING_DOWN = 22,
    GM_CLONE_BUSY = 23,
    GM_NO_SUCH_DEVICE = 24,
    GM_ABORTED = 25,
    GM_INCOMPATIBLE_LIB_AND_DRIVER = 26,
    GM_UNTRANSLATED_SYSTEM_ERROR = 27,
    GM_ACCESS_DENIED = 28,
    GM_NO_DRIVER_SUPPORT = 29,
    GM_PTE_REF_CNT_OVERFLOW = 30,
    GM_NOT_SUPPORTED_IN_KERNEL = 31,
    GM_NOT_SUPPORTED_ON_ARCH = 32,
    GM_NO_MATCH = 33,
    GM_USER_ERROR = 34,
    GM_TIMED_OUT = 35,
    GM_DATA_CORRUPTED = 36,
    GM_HARDWARE_FAULT = 37,
    GM_SEND_ORPHANED = 38,
    GM_MINOR_OVERFLOW = 39,
    GM_PAGE_TABLE_FULL = 40,
    GM_UC_ERROR = 41,
    GM_INVALID_PORT_NUMBER = 42,
    GM_DEV_NOT_FOUND = 43,
    GM_FIRMWARE_NOT_RUNNING = 44,
    GM_YP_NO_MATCH = 45,
    GM_SRAM_PARITY_ERROR = 46,
    GM_FIRMWARE_ABORT = 47,
    GM_NUM_STATUS_CODES = 48
} gm_status_t;

/* Integers. */

typedef unsigned char gm_u8_t;
typedef signed char gm_s8_t;
typedef unsigned short gm_u16_t;
typedef short gm_s16_t;
typedef unsigned int gm_u32_t;
typedef int gm_s32_t;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wlong-long"
typedef unsigned long long gm_u64_t;
typedef long long gm_s64_t;
#pragma GCC diagnostic pop
typedef unsigned long gm_size_t;
typedef long gm_offset_t;
typedef gm_u32_t gm_pid_t;
typedef unsigned long gm_up_t;
typedef gm_u64_t gm_remote_ptr_t;

/* Big-endian integers. With strong types each is a struct, so that a forgotten conversion does not compile.
 */

#ifndef GM_STRONG_TYPES
#define GM_STRONG_TYPES 1
#endif

#if GM_STRONG_TYPES
#define _GM_NETWORK_TYPE(type)                                                                               \
    struct {                                                                                                 \
        type n;                                                                                              \
    }
#define _GM_RAW(x) ((x).n)
#else
#define _GM_NETWORK_TYPE(type) type
#define _GM_RAW(x) (x)
#endif

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define _GM_NTOH(bits, x) (x)
#else
#define _GM_NTOH(bits, x) _GM_SWAP_##bits(x)
#endif
#define _GM_SWAP_8(x) (x)
#define _GM_SWAP_16(x) __builtin_bswap16((gm_u16_t)(x))
#define _GM_SWAP_32(x) __builtin_bswap32((gm_u32_t)(x))
#define _GM_SWAP_64(x) __builtin_bswap64((gm_u64_t)(x))

/* Defines gm_NAME_n_t, gm_ntoh_NAME and gm_hton_NAME. */
#define _GM_DEFINE_NETWORK_TYPE(name, bits)                                                                  \
    typedef _GM_NETWORK_TYPE(gm_##name##_t) gm_##name##_n_t;                                                 \
    static __inline__ __attribute__((__unused__)) gm_##name##_t gm_ntoh_##name(gm_##name##_n_t value)        \
    {                                                                                                        \
        return (gm_##name##_t)_GM_NTOH(bits, _GM_RAW(value));                                                \
    }                                                                                                        \
    static __inline__ __attribute__((__unused__)) gm_##name##_n_t gm_hton_##name(gm_##name##_t value)        \
    {                                                                                                        \
        gm_##name##_n_t swapped;                                                                             \
        _GM_RAW(swapped) = (gm_##name##_t)_GM_NTOH(bits, value);                                             \
        return swapped;                                                                                      \
    }

/* clang-format off */
_GM_DEFINE_NETWORK_TYPE(u8, 8)
_GM_DEFINE_NETWORK_TYPE(s8, 8)
_GM_DEFINE_NETWORK_TYPE(u16, 16)
_GM_DEFINE_NETWORK_TYPE(s16, 16)
_GM_DEFINE_NETWORK_TYPE(u32, 32)
_GM_DEFINE_NETWORK_TYPE(s32, 32)
_GM_DEFINE_NETWORK_TYPE(u64, 64)
_GM_DEFINE_NETWORK_TYPE(s64, 64)
_GM_DEFINE_NETWORK_TYPE(up, 64)
_GM_DEFINE_NETWORK_TYPE(remote_ptr, 64)
/* clang-format on */

/* These take the signed and the unsigned type alike. */
#define gm_ntohc(x) ((gm_u8_t)_GM_RAW(x))
#define gm_ntohs(x) ((gm_u16_t)_GM_NTOH(16, _GM_RAW(x)))
#define gm_ntohl(x) ((gm_u32_t)_GM_NTOH(32, _GM_RAW(x)))
#define gm_ntohll(x) ((gm_u64_t)_GM_NTOH(64, _GM_RAW(x)))
#define gm_htonc(x) gm_hton_u8(x)
#define gm_htons(x) gm_hton_u16(x)
#define gm_htonl(x) gm_hton_u32(x)
#define gm_htonll(x) gm_hton_u64(x)
#define gm_ntohp(x) ((void *)gm_ntoh_up(x))
#define gm_htonp(x) gm_hton_up((gm_up_t)(x))

/* Events. Each is 64 bytes long and ends in its type. */

enum gm_recv_event_type {
    GM_NO_RECV_EVENT = 0,
    GM_SENDS_FAILED_EVENT = 1,
    GM_ALARM_EVENT = 2,
    GM_SENT_EVENT = 3,
    _GM_SLEEP_EVENT = 4,
    GM_RAW_RECV_EVENT = 5,
    GM_BAD_SEND_DETECTED_EVENT = 6,
    GM_SEND_TOKEN_VIOLATION_EVENT = 7,
    GM_RECV_TOKEN_VIOLATION_EVENT = 8,
    GM_BAD_RECV_TOKEN_EVENT = 9,
    GM_ALARM_VIOLATION_EVENT = 10,
    GM_RECV_EVENT = 11,
    GM_HIGH_RECV_EVENT = 12,
    GM_PEER_RECV_EVENT = 13,
    GM_HIGH_PEER_RECV_EVENT = 14,
    GM_FAST_RECV_EVENT = 15,
    GM_FAST_HIGH_RECV_EVENT = 16,
    GM_FAST_PEER_RECV_EVENT = 17,
    GM_FAST_HIGH_PEER_RECV_EVENT = 18,
    GM_REJECTED_SEND_EVENT = 19,
    GM_ORPHANED_SEND_EVENT = 20,
    GM_BAD_RESEND_DETECTED_EVENT = 24,
    GM_DROPPED_SEND_EVENT = 25,
    GM_BAD_SEND_VMA_EVENT = 26,
    GM_BAD_RECV_VMA_EVENT = 27,
    _GM_FLUSHED_ALARM_EVENT = 28,
    GM_SENT_TOKENS_EVENT = 29,
    GM_IGNORE_RECV_EVENT = 30,
    GM_ETHERNET_RECV_EVENT = 31,
    GM_FATAL_FIRMWARE_ERROR_EVENT = 32,
    GM_NUM_RECV_EVENT_TYPES = 33,
    /* How firmware marks a fresh slot. Clients never see these. */
    GM_NEW_NO_RECV_EVENT = 128,
    GM_NEW_SENDS_FAILED_EVENT = 129,
    GM_NEW_ALARM_EVENT = 130,
    GM_NEW_SENT_EVENT = 131,
    _GM_NEW_SLEEP_EVENT = 132,
    GM_NEW_RAW_RECV_EVENT = 133,
    GM_NEW_BAD_SEND_DETECTED_EVENT = 134,
    GM_NEW_SEND_TOKEN_VIOLATION_EVENT = 135,
    GM_NEW_RECV_TOKEN_VIOLATION_EVENT = 136,
    GM_NEW_BAD_RECV_TOKEN_EVENT = 137,
    GM_NEW_ALARM_VIOLATION_EVENT = 138,
    GM_NEW_RECV_EVENT = 139,
    GM_NEW_HIGH_RECV_EVENT = 140,
    GM_NEW_PEER_RECV_EVENT = 141,
    GM_NEW_HIGH_PEER_RECV_EVENT = 142,
    GM_NEW_FAST_RECV_EVENT = 143,
    GM_NEW_FAST_HIGH_RECV_EVENT = 144,
    GM_NEW_FAST_PEER_RECV_EVENT = 145,
    GM_NEW_FAST_HIGH_PEER_RECV_EVENT = 146,
    GM_NEW_REJECTED_SEND_EVENT = 147,
    GM_NEW_ORPHANED_SEND_EVENT = 148,
    GM_NEW_BAD_RESEND_DETECTED_EVENT = 152,
    GM_NEW_DROPPED_SEND_EVENT = 153,
    GM_NEW_BAD_SEND_VMA_EVENT = 154,
    GM_NEW_BAD_RECV_VMA_EVENT = 155,
    _GM_NEW_FLUSHED_ALARM_EVENT = 156,
    GM_NEW_SENT_TOKENS_EVENT = 157,
    GM_NEW_IGNORE_RECV_EVENT = 158,
    GM_NEW_ETHERNET_RECV_EVENT = 159,
    GM_NEW_FATAL_FIRMWARE_ERROR_EVENT = 160
};

typedef struct gm_recv {
    gm_u8_n_t _reserved[32];
    gm_up_n_t message;
    gm_up_n_t buffer;
    gm_u32_n_t _reserved_after_buffer;
    gm_u32_n_t length;
    gm_u16_n_t sender_node_id;
    gm_u16_n_t _reserved_after_sender;
    gm_u8_n_t tag;
    gm_u8_n_t size;
    gm_u8_n_t sender_port_id;
    gm_u8_n_t type;
} gm_recv_t;

typedef struct gm_sent {
    gm_u8_n_t _reserved[48];
    gm_up_n_t message_list; /* An array of gm_up_n_t that ends with a null one. */
    gm_u8_n_t _reserved_after_list[7];
    gm_u8_n_t type;
} gm_sent_t;

struct _gm_sent_token_report {
    gm_u8_n_t token; /* 0 ends the list. */
    gm_u8_n_t status;
};

typedef struct gm_tokens_sent {
    struct _gm_sent_token_report report[31];
    gm_u8_n_t _reserved;
    gm_u8_n_t type;
} gm_tokens_sent_t;

typedef struct gm_plain_event {
    gm_u8_n_t _reserved[63];
    gm_u8_n_t type;
} gm_plain_event_t;

typedef union gm_recv_event {
    gm_recv_t recv;
    gm_sent_t sent;
    gm_tokens_sent_t tokens_sent;
    gm_sent_t failed_send;
    gm_plain_event_t flushed_alarm;
    gm_plain_event_t fatal_firmware_error;
    gm_recv_t ethernet_recv;
} gm_recv_event_t;

#define GM_RECV_EVENT_TYPE(event) ((enum gm_recv_event_type)gm_ntoh_u8((event)->recv.type))

struct gm_port;

typedef void (*gm_send_completion_callback_t)(struct gm_port *port, void *context, gm_status_t status);

/* The client allocates it. Its members are the library's. */
typedef struct gm_alarm {
    struct gm_alarm *next;
    unsigned int state;
    struct gm_port *port;
    void (*callback)(void *context);
    void *context;
    gm_u64_t deadline;
} gm_alarm_t;

/* The library, and ports: gm_open(3). */

gm_status_t gm_init(void);
void gm_finalize(void);
gm_status_t gm_open(struct gm_port **port, unsigned int unit, unsigned int port_id, const char *name,
                    enum gm_api_version version);
void gm_close(struct gm_port *port);
void gm_exit(gm_status_t status) __attribute__((__noreturn__));
void gm_abort(void) __attribute__((__noreturn__));
void gm_perror(const char *message, gm_status_t status);
char *gm_strerror(gm_status_t status);

unsigned int gm_num_ports(struct gm_port *port);
unsigned int gm_num_send_tokens(struct gm_port *port);
unsigned int gm_num_receive_tokens(struct gm_port *port);
unsigned int gm_get_port_id(struct gm_port *port);
unsigned int gm_mtu(struct gm_port *port);
unsigned int gm_min_message_size(struct gm_port *port);
unsigned int gm_min_size_for_length(gm_size_t length);
gm_size_t gm_max_length_for_size(unsigned int size);

/* Memory: gm_dma_malloc(3). */

void *gm_dma_malloc(struct gm_port *port, gm_size_t length);
void *gm_dma_calloc(struct gm_port *port, gm_size_t count, gm_size_t length);
void gm_dma_free(struct gm_port *port, void *memory);
gm_status_t gm_register_memory(struct gm_port *port, void *memory, gm_size_t length);
gm_status_t gm_register_memory_ex(struct gm_port *port, void *memory, gm_size_t length, void *pvma);
gm_status_t gm_deregister_memory(struct gm_port *port, void *memory, gm_size_t length);
gm_status_t gm_allow_remote_memory_access(struct gm_port *port);

/* Sending: gm_send(3). */

void gm_send_with_callback(struct gm_port *port, void *message, unsigned int size, gm_size_t length,
                           unsigned int priority, unsigned int node_id, unsigned int port_id,
                           gm_send_completion_callback_t callback, void *context);
void gm_send_to_peer_with_callback(struct gm_port *port, void *message, unsigned int size, gm_size_t length,
                                   unsigned int priority, unsigned int node_id,
                                   gm_send_completion_callback_t callback, void *context);
void gm_send(struct gm_port *port, void *message, unsigned int size, gm_size_t length, unsigned int priority,
             unsigned int node_id, unsigned int port_id);
void gm_send_to_peer(struct gm_port *port, void *message, unsigned int size, gm_size_t length,
                     unsigned int priority, unsigned int node_id);
void gm_datagram_send(struct gm_port *port, void *message, unsigned int size, gm_size_t length,
                      unsigned int priority, unsigned int node_id, unsigned int port_id,
                      gm_send_completion_callback_t callback, void *context);
void gm_datagram_send_4(struct gm_port *port, gm_u32_t message, unsigned int size, gm_size_t length,
                        unsigned int priority, unsigned int node_id, unsigned int port_id,
                        gm_send_completion_callback_t callback, void *context);
void gm_directed_send_with_callback(struct gm_port *port, void *local, gm_remote_ptr_t remote,
                                    gm_size_t length, enum gm_priority priority, unsigned int node_id,
                                    unsigned int port_id, gm_send_completion_callback_t callback,
                                    void *context);
void gm_directed_send(struct gm_port *port, void *local, gm_remote_ptr_t remote, gm_size_t length,
                      enum gm_priority priority, unsigned int node_id, unsigned int port_id);
void gm_put(struct gm_port *port, void *local, gm_remote_ptr_t remote, gm_size_t length,
            enum gm_priority priority, unsigned int node_id, unsigned int port_id,
            gm_send_completion_callback_t callback, void *context);
void gm_get(struct gm_port *port, gm_remote_ptr_t remote, void *local, gm_size_t length,
            enum gm_priority priority, unsigned int node_id, unsigned int port_id,
            gm_send_completion_callback_t callback, void *context);
void gm_resume_sending(struct gm_port *port, unsigned int priority, unsigned int node_id,
                       unsigned int port_id, gm_send_completion_callback_t callback, void *context);
void gm_drop_sends(struct gm_port *port, unsigned int priority, unsigned int node_id, unsigned int port_id,
                   gm_send_completion_callback_t callback, void *context);

int gm_alloc_send_token(struct gm_port *port, unsigned int priority);
int gm_send_token_available(struct gm_port *port, unsigned int priority);
void gm_free_send_token(struct gm_port *port, unsigned int priority);
void gm_free_send_tokens(struct gm_port *port, unsigned int priority, unsigned int count);

/* Receiving: gm_receive(3). */

void gm_provide_receive_buffer(struct gm_port *port, void *buffer, unsigned int size, unsigned int priority);
void gm_provide_receive_buffer_with_tag(struct gm_port *port, void *buffer, unsigned int size,
                                        unsigned int priority, unsigned int tag);
gm_recv_event_t *gm_receive(struct gm_port *port);
gm_recv_event_t *gm_blocking_receive(struct gm_port *port);
gm_recv_event_t *gm_blocking_receive_no_spin(struct gm_port *port);
int gm_receive_pending(struct gm_port *port);
int gm_next_event_peek(struct gm_port *port, gm_u16_t *sender);
void gm_unknown(struct gm_port *port, gm_recv_event_t *event);
void *gm_memorize_message(void *message, void *buffer, unsigned int length);
gm_status_t gm_set_acceptable_sizes(struct gm_port *port, enum gm_priority priority, gm_size_t mask);
gm_status_t gm_set_enable_nack_down(struct gm_port *port, int enable);

/* Time: gm_set_alarm(3). A tick is half a microsecond. */

gm_u64_t gm_ticks(struct gm_port *port);
void gm_initialize_alarm(gm_alarm_t *alarm);
void gm_set_alarm(struct gm_port *port, gm_alarm_t *alarm, gm_u64_t microseconds,
                  void (*callback)(void *context), void *context);
void gm_cancel_alarm(gm_alarm_t *alarm);
void gm_flush_alarm(struct gm_port *port);

/* Nodes: gm_get_node_id(3). */

gm_status_t gm_get_node_id(struct gm_port *port, unsigned int *node_id);
gm_status_t gm_max_node_id(struct gm_port *port, unsigned int *node_id);
gm_status_t gm_max_node_id_in_use(struct gm_port *port, unsigned int *node_id);
gm_status_t gm_max_node_id_inuse(struct gm_port *port, unsigned int *node_id);
gm_status_t gm_get_host_name(struct gm_port *port, char *name);
gm_status_t gm_get_node_type(struct gm_port *port, int *type);
unsigned int gm_host_name_to_node_id(struct gm_port *port, const char *name);
char *gm_node_id_to_host_name(struct gm_port *port, unsigned int node_id);
gm_status_t gm_host_name_to_node_id_ex(struct gm_port *port, unsigned int timeout_us, const char *name,
                                       unsigned int *node_id);
gm_status_t gm_node_id_to_host_name_ex(struct gm_port *port, unsigned int timeout_us, unsigned int node_id,
                                       char (*name)[GM_MAX_HOST_NAME_LEN + 1]);
gm_status_t gm_node_id_to_global_id(struct gm_port *port, unsigned int node_id, unsigned int *global_id);
gm_status_t gm_global_id_to_node_id(struct gm_port *port, unsigned int global_id, unsigned int *node_id);
gm_status_t gm_get_unique_board_id(struct gm_port *port, char unique[6]);
gm_status_t gm_unique_id(struct gm_port *port, char unique[6]);
gm_status_t gm_get_mapper_unique_id(struct gm_port *port, char unique[6]);
gm_status_t gm_node_id_to_unique_id(struct gm_port *port, unsigned int node_id, char unique[6]);
gm_status_t gm_unique_id_to_node_id(struct gm_port *port, char unique[6], unsigned int *node_id);
gm_status_t _gm_get_route(struct gm_port *port, unsigned int node_id, char *route, unsigned int *length);

/* Hash tables and pools: gm_create_hash(3). */

struct gm_hash;
struct gm_lookaside;

struct gm_hash *gm_create_hash(long (*compare)(void *a, void *b), unsigned long (*hash)(void *key),
                               gm_size_t key_length, gm_size_t data_length, gm_size_t min_entries, int flags);
void gm_destroy_hash(struct gm_hash *table);
gm_status_t gm_hash_insert(struct gm_hash *table, void *key, void *data);
void *gm_hash_find(struct gm_hash *table, void *key);
void *gm_hash_remove(struct gm_hash *table, void *key);
void gm_hash_rekey(struct gm_hash *table, void *old_key, void *new_key);
long gm_hash_compare_strings(void *a, void *b);
long gm_hash_compare_longs(void *a, void *b);
long gm_hash_compare_ints(void *a, void *b);
long gm_hash_compare_ptrs(void *a, void *b);
unsigned long gm_hash_hash_string(void *key);
unsigned long gm_hash_hash_long(void *key);
unsigned long gm_hash_hash_int(void *key);
unsigned long gm_hash_hash_ptr(void *key);

struct gm_lookaside *gm_create_lookaside(gm_size_t entry_length, gm_size_t min_entries);
void gm_destroy_lookaside(struct gm_lookaside *pool);
void *gm_lookaside_alloc(struct gm_lookaside *pool);
void *gm_lookaside_zalloc(struct gm_lookaside *pool);
void gm_lookaside_free(void *entry);

/* Small helpers: gm_malloc(3). */

#define GM_OFFSETOF(type, member) ((gm_offset_t) __builtin_offsetof(type, member))
#define GM_STRUCT_CONTAINING(type, member, pointer) ((type *)((char *)(pointer) - GM_OFFSETOF(type, member)))
#define GM_NUM_ELEM(array) (sizeof(array) / sizeof((array)[0]))

void _gm_assertion_failed(const char *claim, int line, const char *file) __attribute__((__noreturn__));
#define gm_always_assert(claim) ((claim) ? (void)0 : _gm_assertion_failed(#claim, __LINE__, __FILE__))
#define gm_assert gm_always_assert

struct gm_mutex;

struct gm_mutex *gm_create_mutex(void);
void gm_destroy_mutex(struct gm_mutex *mutex);
void gm_mutex_enter(struct gm_mutex *mutex);
void gm_mutex_exit(struct gm_mutex *mutex);

unsigned long gm_crc(void *memory, gm_size_t length);
unsigned long gm_crc_str(const char *text);
unsigned long gm_log2_roundup(unsigned long number);
void gm_srand(int seed);
int gm_rand(void);
unsigned int gm_rand_mod(unsigned int modulus);

void *gm_alloc_pages(gm_size_t length);
void gm_free_pages(void *memory, gm_size_t length);
void *gm_page_alloc(void);
void gm_page_free(void *memory);

/* As their namesakes in the C library. */

void *gm_malloc(gm_size_t length);
void *gm_calloc(gm_size_t count, gm_size_t length);
void gm_free(void *memory);
void gm_bcopy(const void *from, void *to, gm_size_t length);
void gm_bzero(void *memory, gm_size_t length);
int gm_memcmp(const void *a, const void *b, gm_size_t length);
void *gm_memset(void *memory, int byte, gm_size_t length);
int gm_strcmp(const char *a, const char *b);
int gm_strncmp(const char *a, const char *b, int length);
int gm_strncasecmp(const char *a, const char *b, int length);
char *gm_strncpy(char *to, const char *from, int length);
char *gm_strdup(const char *text);
int gm_isprint(int character);
gm_size_t gm_strlen(const char *text);
int gm_printf(const char *format, ...) __attribute__((__format__(__printf__, 1, 2)));
int gm_eprintf(const char *format, ...) __attribute__((__format__(__printf__, 1, 2)));
int gm_sleep(unsigned int seconds);
gm_pid_t gm_getpid(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
