package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

func TestTheUIShowsUsersTextAsText(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	record := result.Record{Status: result.Running, Attempt: 2, Faults: []result.Fault{{Index: 7, Role: "head", Pod: "p", At: at}}, Steps: []result.Step{
		{ID: "warm_up", Status: result.Failed, Attempt: 1, Reason: "![x](u)\n<b>"},
		{ID: "traffic", Status: result.Running, Attempt: 2, Metrics: map[string]any{"rate": 12.34}},
	}}
	assert.Equal(t, `**running**, attempt 2: step 2

- warm_up: failed, \!\[x\](u) \<b\> (kept from attempt 1)
- traffic: running, 12.3 requests/s

Last kill: number 7, the head p at 03:04:05 UTC, not whole again yet

As of 2026-01-02 03:04:05 UTC`, detailsOf(record, "step 2", at))
	assert.Equal(t, "Start cluster", summaryOf(protocol.StartCluster.Name, nil))
}

func TestTheReleaseIsTheLabelOrElseWhatIsUnderTest(t *testing.T) {
	record := result.Record{UnderTest: []string{"image"}, Params: map[string]any{"image": ""}, Environment: map[string]string{"ray_version": "2.54.0"}}
	assert.Equal(t, "2.54.0", attributesOf(record)[protocol.ReleaseAttribute])
	record.Params["image"] = "ray:nightly"
	assert.Equal(t, "ray:nightly", attributesOf(record)[protocol.ReleaseAttribute])
	record.Labels = map[string]string{"release": "rc1"}
	assert.Equal(t, "rc1", attributesOf(record)[protocol.ReleaseAttribute])
}
