require "sidekiq"

class Add
  include Sidekiq::Worker

  def perform(amount) = Sidekiq.redis { |redis| redis.incrby("sum", amount) }
end

class Fail
  include Sidekiq::Worker

  def perform = raise("on purpose")
end
