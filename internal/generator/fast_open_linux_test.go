package generator

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

func TestAReactorThatIsBehindOpensFewConnectionsATurn(t *testing.T) {
	config := withDefaults(serving(t, func(http.ResponseWriter, *http.Request) {}), step.Load{Rate: 1000, Duration: second})
	target, err := newTarget(config)
	require.NoError(t, err)
	l := &load{config: config, pool: 100, clock: &clock{origin: time.Now().Add(-200 * ms)}, rec: newRecorder(0, never, false)}
	r := &reactor{load: l, target: target, count: 1, routes: routesTo(target.address), now: 200 * ms, end: never, saturatedSince: never}
	r.poller, err = newPoller()
	require.NoError(t, err)
	defer r.poller.close()

	for turn := 1; turn <= 2; turn++ {
		r.followPlan()
		assert.Len(t, r.links, turn*newLinksPerTurn)
		assert.EqualValues(t, len(r.links), r.open.next, "the others stay in the plan, where their wait counts as lag")
		assert.LessOrEqual(t, r.nextOpenTurn(), r.now, "it looks for replies, but does not wait for them")
	}
	for _, k := range r.links {
		k.close()
	}
}
