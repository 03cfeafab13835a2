@for:chat @one-host
Feature: Lasting refusals
  A service may refuse sends for a long time, or for good. The bot backs off, and serves the next request.

  @channel:telegram @channel:discord @channel:slack
  Scenario: A rate limit of 40 seconds is waited out
    Given a rate limit will last 40 seconds
    And the final send will be rate-limited
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: The bot backs off while every send is refused
    Given the agent will work for 5 seconds
    And the agent will say something
    And Ann sends a request
    And Ann's turn has started
    When every send is refused for 20 seconds
    And 20 seconds pass
    And the agent will say something
    And Ann sends a request
    Then Ann sees the whole reply, once

  @channel:telegram
  Scenario: A person who blocks the bot does not stop it
    Given the agent will work for 8 seconds
    And the agent will say something
    And Ann sends a request
    And Ann's turn has started
    When Ann blocks the bot
    Then the plugin notices that its reply was refused
    Given the agent will say something
    When Bo sends a request
    Then Bo sees the whole reply, once
    And the plugin has logged no programming error
