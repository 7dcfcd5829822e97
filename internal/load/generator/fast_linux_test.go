package generator

import (
	"net/http"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

// lateReactor is 200 ms into an open loop, and has sent nothing. It does not run by itself.
func lateReactor(t *testing.T) *reactor {
	config := withDefaults(serving(t, func(http.ResponseWriter, *http.Request) {}), step.Load{Rate: 1000, Duration: second})
	target, err := newTarget(config, "")
	require.NoError(t, err)
	l := &load{config: config, pool: 100, clock: &clock{origin: time.Now().Add(-200 * ms)}, rec: newRecorder(0, never, false)}
	r := &reactor{load: l, target: target, count: 1, routes: routesTo(target.address), now: 200 * ms, end: never, saturatedSince: never}
	r.beginOpenLoop()
	r.poller, err = newPoller()
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, k := range r.links {
			k.close()
		}
		r.poller.close()
	})
	return r
}

func TestAReactorThatIsBehindOpensFewConnectionsATurn(t *testing.T) {
	r := lateReactor(t)
	for turn := 1; turn <= 2; turn++ {
		r.followPlan()
		assert.Len(t, r.links, turn*newLinksPerTurn)
		assert.EqualValues(t, len(r.links), r.open.next.n, "the others stay in the plan, where their wait counts as lag")
		assert.LessOrEqual(t, r.nextOpenTurn(), r.now, "it looks for replies, but does not wait for them")
	}
}

func TestAMachineWithoutIPv6IsNotOutOfPorts(t *testing.T) {
	unavailableAt := func(first string) (*reactor, *link) {
		r := lateReactor(t)
		k := r.newLink()
		k.dial = &dial{left: []netip.AddrPort{netip.MustParseAddrPort(first), r.routes.addresses[0]}}
		r.dialNext(k, syscall.EADDRNOTAVAIL)
		return r, k
	}
	r, k := unavailableAt("[::1]:1")
	require.NoError(t, r.err)
	assert.Equal(t, connecting, k.state)
	assert.Equal(t, r.routes.addresses[0], k.dial.address())

	r, _ = unavailableAt("127.0.0.1:1")
	assert.ErrorContains(t, r.err, "ran out of files or ports")
}
