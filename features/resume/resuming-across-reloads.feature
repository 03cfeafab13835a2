@for:resume
Feature: Resuming across reloads
  DSH reloads a plugin when its config changes. What the old copy had pending must go with it.

  Scenario: A reloaded plugin resumes once
    When the plugin is reloaded
    And a turn fails
    Then the plugin resumes it
    And the plugin sends nothing more

  Scenario: A plugin that is unloaded during the grace sends nothing
    When a turn fails
    And the plugin is unloaded during the grace
    Then the plugin sends nothing

  Scenario: A failure from before a reload is picked up
    When a turn fails unseen, and the plugin is loaded again
    Then the plugin resumes it
    And the plugin sends nothing more

  Scenario: A failure from before a restart is picked up
    When a turn fails unseen, and the host restarts
    Then the plugin resumes it
    And the plugin sends nothing more
