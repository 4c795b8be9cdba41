require_relative "jobs"
require "sidekiq/api"

def eventually(what)
  deadline = Time.now + 90
  until yield
    abort "timed out waiting until #{what}" if Time.now > deadline
    sleep 0.05
  end
end

def sum = Sidekiq.redis { |redis| redis.get("sum").to_i }

Add.perform_bulk((1..200).map { |n| [n] })
Add.perform_in(0.5, 1_000_000)
Fail.perform_async
abort "the queue lacks jobs" unless Sidekiq::Queue.new.size == 201

worker = spawn("sidekiq", "-r", File.join(__dir__, "jobs.rb"), out: File::NULL)
begin
  eventually("the queued and the scheduled jobs have run") { sum == 1_020_100 }
  eventually("the failed job awaits a retry") { Sidekiq::RetrySet.new.size == 1 }
  eventually("the worker has registered") { Sidekiq::ProcessSet.new.size == 1 }
  eventually("the statistics count every job") { Sidekiq::Stats.new.processed >= 202 }
  abort "the dashboard lacks its figures" unless Sidekiq.redis_info.key?("used_memory_peak_human")
ensure
  Process.kill("TERM", worker)
  Process.wait(worker)
end
