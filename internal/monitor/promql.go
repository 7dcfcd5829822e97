package monitor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

// query is how one of the test's PromQL queries has fared.
type query struct {
	Tries    int `json:"tries"`
	Failures int `json:"failures"`
	// Problem is why the latest try gave no number, and Failure why the latest that failed did.
	Problem string `json:"problem,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// unreliable says that too much is missing for a gate to rest on the rest.
func (q *query) unreliable() bool { return q.Failures*4 > q.Tries }

var errNoNumber = errors.New("it gave no number")

// withHeaders is a transport that adds them.
type withHeaders http.Header

func (h withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, h)
	return api.DefaultRoundTripper.RoundTrip(r)
}

// askPrometheus gives a verdict for a query that the server refuses, which no later try would mend.
func (m *Monitor) askPrometheus(ctx context.Context) error {
	config := m.config.Prometheus
	if config == nil {
		return nil
	}
	headers, err := request.Headers(step.Request{Headers: config.Headers})
	if err != nil {
		return err
	}
	// A redirect leads to a login page, and must not get the headers.
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client, err := api.NewClient(api.Config{Address: config.URL, Client: &http.Client{Transport: withHeaders(headers), CheckRedirect: noRedirect}})
	if err != nil {
		return verdict.OfTest("monitor.prometheus.url: " + err.Error())
	}
	bounded, cancel := context.WithTimeout(ctx, m.callTimeout)
	defer cancel()
	for _, name := range slices.Sorted(maps.Keys(config.Queries)) {
		value, err := numberOf(prometheus.NewAPI(client).Query(bounded, config.Queries[name], time.Time{}))
		if refusal, ok := errors.AsType[*prometheus.Error](err); ok && refusal.Type == prometheus.ErrBadData {
			return verdict.OfTest(fmt.Sprintf("Prometheus refuses the query %s: %s", name, refusal.Msg))
		}
		if ctx.Err() != nil {
			return nil
		}
		q := entry(m.Queries, name)
		if q.Tries, q.Problem = q.Tries+1, ""; err == nil {
			m.values[name] = value
			continue
		}
		// A series is often absent until the app has had its first request.
		if q.Problem = ray.Gist(err.Error()); !errors.Is(err, errNoNumber) || m.Series[name] != nil {
			q.Failures, q.Failure = q.Failures+1, q.Problem
		}
	}
	return nil
}

func numberOf(value model.Value, _ prometheus.Warnings, err error) (float64, error) {
	number := math.NaN()
	switch v := value.(type) {
	case *model.Scalar:
		number = float64(v.Value)
	case model.Vector:
		if len(v) > 1 {
			return 0, fmt.Errorf("it gave %d series; put sum() or max() around it", len(v))
		} else if len(v) == 1 && v[0].Histogram == nil {
			number = float64(v[0].Value)
		}
	}
	if err == nil && (math.IsNaN(number) || math.IsInf(number, 0)) {
		err = errNoNumber
	}
	return number, err
}
