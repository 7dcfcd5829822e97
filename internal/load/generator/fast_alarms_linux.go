package generator

import (
	"container/heap"
	"time"
)

// setAlarm leaves a link where it is in the heap if that is early enough. So the
// time-out of a request that is answered costs nothing.
func (r *reactor) setAlarm(k *link, at time.Duration) {
	if k.alarm = at; k.place < 0 {
		k.key = at
		heap.Push(&r.alarms, k)
	} else if at < k.key {
		k.key = at
		heap.Fix(&r.alarms, k.place)
	}
}

func (r *reactor) ringAlarms() {
	for i := 0; i < batch && r.alarms.next() <= r.now; i++ {
		k := heap.Pop(&r.alarms).(*link)
		if k.alarm > r.now {
			if k.alarm != never {
				r.setAlarm(k, k.alarm)
			}
			continue
		}
		switch k.alarm, r.now = never, r.clock.now(); k.state {
		case resting:
			r.takeTurn(k)
		case backingOff:
			k.retries++
			r.try(k, r.now)
		default:
			r.timeOut(k)
		}
	}
}

// alarms is a heap of links, by their key.
type alarms []*link

func (a alarms) next() time.Duration {
	if len(a) == 0 {
		return never
	}
	return a[0].key
}

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].key < a[j].key }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].place, a[j].place = i, j
}

func (a *alarms) Push(item any) {
	k := item.(*link)
	k.place, *a = len(*a), append(*a, k)
}

func (a *alarms) Pop() any {
	k := (*a)[len(*a)-1]
	k.place, *a = -1, (*a)[:len(*a)-1]
	return k
}
