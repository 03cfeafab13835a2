@IN-06 @one-channel
Feature: A message from a plugin
  Session format v4 cannot store a message whose source has the kind "plugin". A plugin must use a kind of its own.

  Scenario: A request gets its reply
    Given the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once
