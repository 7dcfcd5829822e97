package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFaultThatTheClusterCannotHaveIsRefused(t *testing.T) {
	const attached = `{attach: {address: "http://ray:8265"}}`
	for _, c := range []struct{ cluster, step, says string }{
		{"local", "chaos: {faults: [kill: replica, freeze: {target: controller, for: 5s}]}", ""},
		{"local", "chaos: {faults: [partition: {target: node, for: 5s}]}", "partition of the node needs a kuberay cluster"},
		{"local", "chaos: {faults: [kill: node]}", "needs a second node"},
		{"local", "chaos: {faults: [kill: gcs]}", "needs a cluster with fault_tolerance"},
		{"kuberay", "chaos: {faults: [kill: redis]}", "whose Redis longhaul makes"},
		{"{local: {fault_tolerance: true}}", "chaos: {faults: [kill: gcs, kill: redis]}", ""},
		{attached, "chaos: {faults: [kill: replica, kill: worker]}", ""},
		{attached, "chaos: {faults: [kill: proxy]}", "attach.allow_faults: [proxy]"},
		{attached, "chaos: {faults: [drain: node]}", "attach.allow_faults: [node]"},
		{`{attach: {address: "http://ray:8265", allow_faults: [proxy]}}`, "chaos: {faults: [kill: proxy]}", ""},
		{"local", "chaos: {faults: [freeze: replica]}", "freeze needs a time"},
		{"local", "chaos: {faults: [kill: head]}", `not "head"`},
		{"local", "chaos: {faults: [{kill: proxy, drain: node}]}", "each item is one fault"},
		{"local", "chaos: {faults: [kill: proxy], only: [2]}", "needs the seed"},
		{"local", "upgrade: {image: ray:2}", "needs a kuberay cluster"},
		{"local", "upgrade: {expect: failure}", "give config, app or image"},
	} {
		_, err := resolve("{cluster: "+c.cluster+", steps: [serve: hey, "+c.step+"]}", "")
		if c.says == "" {
			assert.NoError(t, err, c.step)
		} else {
			assert.ErrorContains(t, err, c.says, c.step)
		}
	}
}
