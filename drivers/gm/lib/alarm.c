#include "drivers/gm/lib/port.h"

enum {
    NS_PER_TICK = 500,
    TICKS_PER_US = 2
};

enum alarm_state {
    ALARM_FREE,
    ALARM_SET
};

gm_u64_t gm_ticks(struct gm_port *port)
{
    return (hal_now_ns() - port->reset_ns) / NS_PER_TICK;
}

uint64_t port_next_alarm_ns(const struct gm_port *port)
{
    if (!port->alarms || port->alarms->deadline > (HAL_FOREVER - port->reset_ns) / NS_PER_TICK)
        return HAL_FOREVER;
    return port->reset_ns + port->alarms->deadline * NS_PER_TICK;
}

void gm_initialize_alarm(gm_alarm_t *alarm)
{
    *alarm = (gm_alarm_t){.state = ALARM_FREE};
}

void gm_cancel_alarm(gm_alarm_t *alarm)
{
    if (alarm->state == ALARM_FREE)
        return;
    gm_alarm_t **place = &alarm->port->alarms;
    while (*place != alarm)
        place = &(*place)->next;
    *place = alarm->next;
    alarm->state = ALARM_FREE;
}

void gm_set_alarm(struct gm_port *port, gm_alarm_t *alarm, gm_u64_t microseconds,
                  void (*callback)(void *context), void *context)
{
    /* The tick that has begun does not count, or the alarm could be early. */
    gm_u64_t deadline =
        microseconds > UINT64_MAX / 4 ? UINT64_MAX : gm_ticks(port) + 1 + microseconds * TICKS_PER_US;
    gm_alarm_t **place = &port->alarms;

    gm_cancel_alarm(alarm);
    while (*place && (*place)->deadline <= deadline)
        place = &(*place)->next;
    *alarm = (gm_alarm_t){*place, ALARM_SET, port, callback, context, deadline};
    *place = alarm;
}

void port_ring_alarms(struct gm_port *port)
{
    for (gm_u64_t now = gm_ticks(port); port->alarms && port->alarms->deadline <= now;) {
        gm_alarm_t *alarm = port->alarms;

        gm_cancel_alarm(alarm);
        if (alarm->callback)
            alarm->callback(alarm->context);
    }
}

void gm_flush_alarm(struct gm_port *port)
{
    port->own_events |= UINT64_C(1) << _GM_FLUSHED_ALARM_EVENT;
    hal_lanai_wake(port->lanai);
}
