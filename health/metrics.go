package health

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxScrapes bounds the work that /metrics, which needs no password, can cause.
const maxScrapes = 4

// timings are the series that are told of each event, not read at a scrape.
type timings struct {
	operations    *prometheus.HistogramVec
	syncs         prometheus.Histogram
	httpRequests  *prometheus.CounterVec
	httpDurations *prometheus.HistogramVec
	// httpSeries maps httpLabels to httpSeries, so labels are resolved only once.
	httpSeries *sync.Map
}

type httpLabels struct {
	method, route string
	status        int
}

type httpSeries struct {
	requests  prometheus.Counter
	durations prometheus.Observer
}

func newTimings() timings {
	histogram := func(name, help string, smallest time.Duration, buckets int) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(smallest.Seconds(), 4, buckets)}
	}
	return timings{
		httpSeries: new(sync.Map),
		operations: prometheus.NewHistogramVec(
			histogram("kv_op_duration_seconds", "Time to run a command, for a sample of them.", time.Microsecond, 11), []string{"op"}),
		syncs: prometheus.NewHistogram(
			histogram("kv_log_sync_duration_seconds", "Time to sync the log.", 250*time.Microsecond, 9)),
		httpRequests: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: "http_requests_total", Help: "HTTP requests answered, by route."}, []string{"method", "path", "status"}),
		httpDurations: prometheus.NewHistogramVec(
			histogram("http_request_duration_seconds", "Time to answer an HTTP request.", 25*time.Microsecond, 10), []string{"method", "path"}),
	}
}

// ObserveOperation records how long one sampled command took.
func (t *timings) ObserveOperation(name string, took time.Duration) {
	t.operations.WithLabelValues(name).Observe(took.Seconds())
}

// ObserveSync records how long one sync of the log took.
func (t *timings) ObserveSync(took time.Duration) { t.syncs.Observe(took.Seconds()) }

// ObserveHTTP records one request. Method and route must come from fixed sets.
func (t *timings) ObserveHTTP(method, route string, status int, took time.Duration) {
	found, ok := t.httpSeries.Load(httpLabels{method, route, status})
	if !ok {
		found = httpSeries{t.httpRequests.WithLabelValues(method, route, strconv.Itoa(status)), t.httpDurations.WithLabelValues(method, route)}
		t.httpSeries.Store(httpLabels{method, route, status}, found)
	}
	series := found.(httpSeries)
	series.requests.Inc()
	series.durations.Observe(took.Seconds())
}

func (m *Monitor) newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{m}, m.operations, m.syncs, m.httpRequests, m.httpDurations,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

// Metrics returns the handler of /metrics. It does not compress: a compressor
// takes more memory than the rest of an idle server's heap.
func (m *Monitor) Metrics() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, DisableCompression: true})
}
