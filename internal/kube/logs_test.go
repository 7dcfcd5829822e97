package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/base/logtail/logtailtest"
)

var firstLineAt = time.Unix(1_800_000_000, 0)

// fakePodLog has a kubelet that stamped a line each `every`, and was cut off in one more.
func fakePodLog(t *testing.T, every time.Duration) PodLog {
	kubelet := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime"))
		at := firstLineAt
		for line := range strings.Lines(logtailtest.Text + "cut") {
			if !at.Before(since) {
				_, _ = fmt.Fprint(w, at.Format(time.RFC3339Nano), " ", line)
			}
			at = at.Add(every)
		}
	}))
	t.Cleanup(kubelet.Close)
	client, err := restClientFor(&rest.Config{Host: kubelet.URL, QPS: -1}, corev1.SchemeGroupVersion)
	require.NoError(t, err)
	return PodLog{Client: &Client{streams: Core{client}}, Pod: corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "p"}}}
}

func TestAPodsLogKeepsTheContract(t *testing.T) {
	logtailtest.Contract(t, fakePodLog(t, 700*time.Millisecond))
}

func TestANumberedLineIsNotLostToAnotherWithItsTime(t *testing.T) {
	log, text := fakePodLog(t, 0), ""
	log.Numbered = func(line string) bool { return line == "three" }
	require.NoError(t, log.Read(t.Context(), LogCursor(firstLineAt), false, func(entry logtail.Entry) { text += entry.Text }))
	assert.Equal(t, "three\n", text)
}
